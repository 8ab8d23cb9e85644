//! The manual's Neovim example, in a real Neovim.

use clarvis_tests::{Sandbox, installed, process};
use serde_json::{Value, json};

const DRIVER: &str = r#"
local seen = { completions = vim.fn.getcompletion("Clarvis fx.cou", "cmdline") }
vim.notify = function(message) seen.notice = message end
for _, name in ipairs({ "first", "second" }) do
  local before = vim.api.nvim_get_current_buf()
  vim.cmd("Clarvis fx.count")
  assert(vim.wait(60000, function() return vim.api.nvim_get_current_buf() ~= before end))
  seen[name] = vim.api.nvim_get_current_line()
end
vim.cmd("Clarvis fx.nothing")
assert(vim.wait(60000, function() return seen.notice ~= nil end))
io.stdout:write(vim.json.encode(seen))
"#;

#[test]
fn the_example_completes_calls_and_reports_errors() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let clarvis = sandbox.program("clarvis");
    let path = format!("{}:{}", clarvis.parent().unwrap().display(), sandbox.env()["PATH"]);
    let seen: Value = sandbox
        .command(installed::path("nvim/bin/nvim"))
        .args(["--headless", "--clean", "-S"])
        .arg(installed::source("docs/examples/clarvis.lua"))
        .arg("-l")
        .arg(sandbox.write("driver.lua", DRIVER))
        .env("PATH", path)
        .run()
        .success()
        .json();
    let notice = "clarvis: server `fx` has no tool `nothing`";
    let expected =
        json!({"completions": ["fx.count"], "first": "1", "second": "2", "notice": notice});
    assert_eq!(seen, expected);
    journal.starts().into_iter().for_each(process::wait_gone);
}
