-- Runs before a profile's script. It takes away every way out of the interpreter, and replaces each function that could
-- run for long where the hook that reads the clock is not called.
-- luacheck: globals string table

---Raises an error once the call's time is up.
---@type fun()
local check_time = select(1, ...)

---How `search` reads a pattern: as plain text, with `^` as an anchor, or with `^` as a character.
---@alias SearchMode "plain"|"anchors"|"literal caret"

---Returns the first and last position of the first match at or after `start`, and then its captures. A match that ends
---at `last_end` does not count.
---@type fun(text: string, pattern: string, mode: SearchMode, start: integer?, last_end: integer?): ...
local search = select(2, ...)

local error, pcall, tostring, type = error, pcall, tostring, type
local byte, rep, sub = string.byte, string.rep, string.sub
local concat, insert, move, pack, remove, sort, unpack =
  table.concat, table.insert, table.move, table.pack, table.remove, table.sort, table.unpack

-- A table with holes can claim any length, and moving its missing items takes no memory.
local MAX_LIST_LENGTH = 1 << 24

---@type table<string, any>
local globals, strings, tables = _G, string, table

-- Without metatables there is no `__gc`, during which Lua calls no hook, and no `__close` to outlive an error.
local REMOVED = { "collectgarbage", "dofile", "getmetatable", "load", "loadfile", "print", "setmetatable", "warn" }
for _, name in ipairs(REMOVED) do
  globals[name] = nil
end
strings.dump = nil

---Passes on the results of a protected call, unless it caught the end of the script's time.
---@param is_ok boolean
---@param ... any
---@return boolean, ...
local function unless_out_of_time(is_ok, ...)
  if not is_ok then
    check_time()
  end
  return is_ok, ...
end

---@param ... any
---@return boolean, ...
function globals.pcall(...)
  return unless_out_of_time(pcall(...))
end

---Calls the handler after the error and not within it, where Lua would call no hook.
---@param run function
---@param handler fun(problem: any): any
---@param ... any
---@return boolean, ...
function globals.xpcall(run, handler, ...)
  local results = pack(unless_out_of_time(pcall(run, ...)))
  if not results[1] then
    return false, (handler(results[2]))
  end
  return unpack(results, 1, results.n)
end

---Repeating nothing takes no memory, and so would have no limit.
---@param text string
---@param count integer
---@param separator string?
---@return string
function strings.rep(text, count, separator)
  if text == "" and (separator or "") == "" then
    return ""
  end
  return (rep(text, count, separator))
end

---@param length number
local function check_length(length)
  if length > MAX_LIST_LENGTH then
    error("the list is too long")
  end
end

---@param list any[]
---@param ... any
function tables.insert(list, ...)
  check_length(#list)
  insert(list, ...)
end

---@param list any[]
---@param position integer?
---@return any
function tables.remove(list, position)
  check_length(#list)
  return (remove(list, position))
end

---@param source any[]
---@param first integer
---@param last integer
---@param target integer
---@param destination any[]?
---@return any[]
function tables.move(source, first, last, target, destination)
  check_length((last + 0.0) - first)
  return (move(source, first, last, target, destination))
end

---Compares in Lua, so that the hook is called.
---@param list any[]
---@param is_less (fun(left: any, right: any): boolean)?
function tables.sort(list, is_less)
  sort(list, function(left, right)
    if is_less then
      return is_less(left, right)
    end
    return left < right
  end)
end

---Returns a match's captures, or else all that it matched.
---@param subject string
---@param first integer?
---@param last integer?
---@param ... any
---@return any ...
local function captures(subject, first, last, ...)
  if not first then
    return nil
  elseif ... then
    return ...
  end
  return sub(subject, first, last)
end

---@param subject string
---@param pattern string
---@param start integer?
---@param is_plain boolean?
---@return integer?, integer?, ...
function strings.find(subject, pattern, start, is_plain)
  local is_pattern = not is_plain and search(pattern, "[$*+?.([%%^-]", "anchors")
  return search(subject, pattern, is_pattern and "anchors" or "plain", start)
end

---@param subject string
---@param pattern string
---@param start integer?
---@return any ...
function strings.match(subject, pattern, start)
  return captures(subject, search(subject, pattern, "anchors", start))
end

---@param subject string
---@param pattern string
---@param start integer?
---@return fun(): ...
function strings.gmatch(subject, pattern, start)
  ---@type integer?
  local last_end
  return function()
    local found = pack(search(subject, pattern, "literal caret", last_end and last_end + 1 or start, last_end))
    last_end = found[2] or last_end
    return captures(subject, unpack(found, 1, found.n))
  end
end

---Replaces `%0` to `%9` and `%%` in the replacement text of `gsub`.
---@param template string
---@param whole string
---@param found any[]
---@return string
local function expand(template, whole, found)
  local parts, start = {}, 1
  while true do
    local percent = search(template, "%", "plain", start)
    parts[#parts + 1] = sub(template, start, (percent or 0) - 1)
    if not percent then
      return concat(parts)
    end
    local code = sub(template, percent + 1, percent + 1)
    local part = code == "%" and "%" or code == "0" and whole or found[tonumber(code)]
    parts[#parts + 1] = part or error("invalid use of '%' in the replacement")
    start = percent + 2
  end
end

---@param subject string
---@param pattern string
---@param replacement string|number|table|function
---@param limit integer?
---@return string, integer
function strings.gsub(subject, pattern, replacement, limit)
  if byte(pattern) == byte("^") then
    limit = math.min(limit or 1, 1)
  end
  local parts, count = {}, 0
  ---@type integer?
  local last_end
  while not limit or count < limit do
    local start = (last_end or 0) + 1
    local match = pack(search(subject, pattern, "anchors", start, last_end))
    if not match[1] then
      break
    end
    local whole = sub(subject, match[1], match[2])
    local found = pack(captures(subject, unpack(match, 1, match.n)))
    ---@type any
    local new
    if type(replacement) == "function" then
      new = replacement(unpack(found, 1, found.n))
    elseif type(replacement) == "table" then
      new = replacement[found[1]]
    else
      new = expand(tostring(replacement), whole, found)
    end
    parts[#parts + 1] = sub(subject, start, match[1] - 1)
    parts[#parts + 1] = new or whole
    count, last_end = count + 1, match[2]
  end
  parts[#parts + 1] = sub(subject, (last_end or 0) + 1)
  return concat(parts), count
end
