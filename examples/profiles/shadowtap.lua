---@meta
-- The types that a profile's script can use in its annotations. docs/scripts.md describes them.

---What a layer's function is told about a message, as its second argument.
---@class Message
---@field dir "up"|"down"
---@field state table<any, any> Kept for the next message of this connection in this direction.
---@field connection table<any, any> Kept for the next message of this connection in either direction.
---@field header string? The frame's header, for the cipher of a TCP stream.
---@field value fun(name: string): string Returns one of the profile's keys, values or remembered values.

---@class Layer
---@field decode fun(bytes: string, message: Message): any
---@field encode fun(content: any, message: Message): string

---JSON's null.
---@type lightuserdata
null = ...
