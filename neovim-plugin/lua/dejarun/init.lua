--- dejarun for Neovim 0.12: starts the language server on workflow files, and shows its
--- prompts and results in native UI. docs/editors.md describes the setup.
local panes = require("dejarun.panes")
local prompts = require("dejarun.prompts")

local M = {}

local COMMANDS = {
  "rerun",
  "replay",
  "pinRun",
  "runPins",
  "showStep",
  "chooseIteration",
  "trace",
  "run",
  "resume",
  "chooseRun",
  "chooseEnvironment",
  "cancel",
  "showMenu",
  "chooseItem",
  "runUpTo",
  "runWithInput",
  "rerunAll",
  "rerunRuns",
  "pin",
  "debugRun",
}

--- Neovim ignores a plain refresh once the buffer has been edited, so disable and re-enable lenses.
local function refresh_lenses(_, _, context)
  for buffer in pairs(vim.lsp.get_client_by_id(context.client_id).attached_buffers) do
    if vim.lsp.codelens.is_enabled({ bufnr = buffer }) then
      vim.lsp.codelens.enable(false, { bufnr = buffer })
      vim.lsp.codelens.enable(true, { bufnr = buffer })
    end
  end
  return vim.NIL
end

local function debug_recorded_run(_, params)
  require("dap").run({ type = "dejarun", request = "launch", name = params.run, program = params.program, run = params.run })
end

local function attach_to_workflows_only(buffer, attach)
  if vim.api.nvim_buf_get_name(buffer):match("%.flow%.ya?ml$") then
    attach(vim.fs.root(buffer, { { "dejarun.toml", ".git" } }))
  end
end

local function execute_at_cursor(command)
  local client = vim.lsp.get_clients({ name = "dejarun", bufnr = 0 })[1]
  if not client then
    return vim.notify("dejarun is not attached to this buffer; see :checkhealth vim.lsp", vim.log.levels.WARN)
  end
  local name = command.args ~= "" and command.args or "rerun"
  local cursor = vim.lsp.util.make_position_params(0, client.offset_encoding)
  local argument = { uri = cursor.textDocument.uri, position = cursor.position }
  client:exec_cmd({ title = name, command = "dejarun." .. name, arguments = { argument } })
end

--- @param options? { cmd?: string, choices?: integer }
--- `cmd` is the dejarun executable. It is never looked up in the project directory, because opening
--- a file would then run project code. `choices` is the maximum list length for `vim.ui.select`.
function M.setup(options)
  options = options or {}
  local client_capabilities = {
    pick = options.choices or 20,
    confirm = true,
    input = true,
    save = true,
    unsaved = true,
    show = true,
    debug = #vim.api.nvim_get_runtime_file("lua/dap.lua", false) > 0,
  }
  vim.lsp.config("dejarun", {
    cmd = { options.cmd or "dejarun", "lsp" },
    filetypes = { "yaml" },
    root_dir = attach_to_workflows_only,
    capabilities = { experimental = { dejarun = client_capabilities } },
    handlers = {
      ["workspace/codeLens/refresh"] = refresh_lenses,
      ["dejarun/pick"] = prompts.pick,
      ["dejarun/confirm"] = prompts.confirm,
      ["dejarun/input"] = prompts.input,
      ["dejarun/save"] = prompts.save,
      ["dejarun/unsaved"] = prompts.list_unsaved_uris,
      ["dejarun/show"] = panes.show,
      ["dejarun/debug"] = debug_recorded_run,
    },
    on_attach = function(_, buffer)
      vim.lsp.codelens.enable(true, { bufnr = buffer })
      vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
    end,
  })
  vim.lsp.enable("dejarun")
  vim.api.nvim_create_user_command("Dejarun", execute_at_cursor, {
    nargs = "?",
    desc = "Act on the workflow node at the cursor",
    complete = function(prefix)
      return vim.tbl_filter(function(name)
        return vim.startswith(name, prefix)
      end, COMMANDS)
    end,
  })
end

return M
