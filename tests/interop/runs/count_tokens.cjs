// Reads a JSON list of texts, and prints how many tokens each has: count_tokens.cjs ENCODING
const { readFileSync } = require("node:fs");
const { getEncoding } = require("js-tiktoken");

const encoding = getEncoding(process.argv[2]);
const texts = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(texts.map((text) => encoding.encode(text).length)));
