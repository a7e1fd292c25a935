--- Read-only scratch windows beside the workflow. Their text is never written to disk.
local M = {}

local open_buffers = {}

local function close_panes()
  for _, buffer in ipairs(open_buffers) do
    if vim.api.nvim_buf_is_valid(buffer) then
      vim.api.nvim_buf_delete(buffer, { force = true })
    end
  end
  open_buffers = {}
end

local function create_scratch_buffer(pane)
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(buffer, "dejarun://" .. pane.name)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(pane.text, "\n", { trimempty = true }))
  vim.bo[buffer].bufhidden = "wipe"
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].filetype = vim.filetype.match({ filename = pane.name }) or ""
  vim.keymap.set("n", "q", close_panes, { buffer = buffer, desc = "Close the result" })
  return buffer
end

--- Shows one pane as a document, or two as a diff, and closes the previous result.
function M.show(_, params)
  close_panes()
  local window
  for _, pane in ipairs(params.panes) do
    local buffer = create_scratch_buffer(pane)
    table.insert(open_buffers, buffer)
    window = vim.api.nvim_open_win(buffer, false, { split = window and "below" or "right", win = window or -1 })
    vim.wo[window][0].winbar = (#open_buffers == 1 and params.title or pane.name):gsub("%%", "%%%%")
    if #params.panes == 2 then
      vim.api.nvim_win_call(window, vim.cmd.diffthis)
    end
  end
end

return M
