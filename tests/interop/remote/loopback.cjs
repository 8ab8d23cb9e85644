// Preloaded into Node servers that would listen on every interface. With $PORT set, it prints
// the port that they got.
const { Server, _createServerHandle } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  // A host name makes listening asynchronous, and some callers read the port at once.
  const handle = _createServerHandle("127.0.0.1", Number(port), 4);
  listen.call(this, handle, ...rest.filter((argument) => typeof argument === "function"));
  if (process.env.PORT) console.log(`port ${this.address().port}`);
  return this;
};
