-- Adds `:Clarvis SERVER.TOOL key=value ...` to Neovim 0.10 or later. It calls the tool, and shows
-- the result in a new window. Tab completes the names of tools.
--
--   :luafile clarvis.lua

---Runs `clarvis` with `--json`. `done` gets what it printed, or nil after an error has been shown.
---@param words string[]
---@param done? fun(printed: table?)
local function clarvis(words, done)
  local command = vim.list_extend({ "clarvis", "--json" }, words)
  return vim.system(command, { text = true }, done and vim.schedule_wrap(function(process)
    if process.stdout ~= "" then
      return done(vim.json.decode(process.stdout))
    end
    -- Warnings come first, and the error is the last line.
    local problem = vim.json.decode(process.stderr:match("[^\n]+\n$")).error
    vim.notify("clarvis: " .. problem.message, vim.log.levels.WARN)
    done(nil)
  end))
end

---@param result table?
local function show(result)
  if not result then
    return
  end
  local lines = {}
  for _, block in ipairs(result.content or {}) do
    vim.list_extend(lines, vim.split(block.text or ("[" .. block.type .. "]"), "\n"))
  end
  vim.cmd("new | setlocal buftype=nofile bufhidden=wipe")
  vim.api.nvim_buf_set_lines(0, 0, -1, false, lines)
end

---@param typed string
---@return string[]
local function tool_names(typed)
  local process = clarvis({ "mcp", "tools" }):wait()
  local tools = process.code == 0 and vim.json.decode(process.stdout) or {}
  local names = vim.tbl_map(function(tool) return tool.id end, tools)
  return vim.tbl_filter(function(name) return vim.startswith(name, typed) end, names)
end

vim.api.nvim_create_user_command("Clarvis", function(command)
  -- A named session keeps this editor's servers running between calls.
  local call = { "mcp", "call", "--session", "nvim-" .. vim.fn.getpid() }
  clarvis(vim.list_extend(call, command.fargs), show)
end, { nargs = "+", complete = tool_names })

vim.api.nvim_create_autocmd("VimLeave", {
  callback = function() clarvis({ "session", "close", "nvim-" .. vim.fn.getpid() }):wait() end,
})
