--- Handlers for the prompts of the server. They use `vim.ui`, so picker plugins apply.
local M = {}

--- Suspends the request handler, a coroutine, until `show_prompt` calls its callback.
local function await_prompt(show_prompt)
  local handler = coroutine.running()
  vim.schedule(function()
    show_prompt(function(result)
      coroutine.resume(handler, result)
    end)
  end)
  return coroutine.yield()
end

function M.pick(_, params)
  local function format_item(choice)
    return vim.trim(choice.label .. "  " .. choice.description)
  end
  return await_prompt(function(resolve)
    vim.ui.select(params.choices, { prompt = params.title, format_item = format_item }, function(_, index)
      resolve(index and index - 1 or vim.NIL)
    end)
  end)
end

--- Uses `confirm()`, because pickers truncate a prompt to one line, which would hide the request.
function M.confirm(_, params)
  return await_prompt(function(resolve)
    local question = params.message .. "\n\n" .. params.detail .. "\n"
    resolve(vim.fn.confirm(question, "&No\n&Yes, " .. params.accept:lower(), 1, "Warning") == 2)
  end)
end

function M.input(_, params)
  return await_prompt(function(resolve)
    vim.ui.input({ prompt = params.prompt .. ": " }, function(text)
      resolve(text or vim.NIL)
    end)
  end)
end

function M.list_unsaved_uris()
  local uris = {}
  for _, buffer in ipairs(vim.fn.getbufinfo({ bufmodified = 1 })) do
    if buffer.name ~= "" and vim.bo[buffer.bufnr].buftype == "" then
      table.insert(uris, vim.uri_from_bufnr(buffer.bufnr))
    end
  end
  return uris
end

function M.save(_, params)
  return (pcall(vim.api.nvim_buf_call, vim.uri_to_bufnr(params.uri), vim.cmd.write))
end

return M
