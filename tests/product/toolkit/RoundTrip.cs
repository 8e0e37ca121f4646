// Takes each message of an NDJSON file through its generated type and back, and prints those that changed.
// A line is a record as shadowtap exports it, with the body as MessagePack in "msgpack".

using System;
using System.IO;
using System.Linq;
using System.Text.Json;
using System.Text.RegularExpressions;

var (throughJson, throughMessagePack, failures) = (0, 0, 0);
foreach (var line in File.ReadLines(args[0]))
{
    var record = JsonDocument.Parse(line).RootElement;
    string Field(string name) => record.GetProperty(name).GetString()!;
    try
    {
        var type = Protocol.Messages.All
            .Where(message => message.Protocol == Field("protocol") && message.Dir == Field("dir"))
            .Where(message => message.IsAck == (Field("kind") == "ack"))
            .OrderBy(message => message.Name != Field("name"))
            .First(message => Regex.IsMatch(Field("name"), $"^{Regex.Escape(message.Name).Replace(@"\{id}", "[^/]+")}$"))
            .Body;
        var json = record.GetProperty("body").GetRawText();
        AssertSame(json, JsonSerializer.Serialize(JsonSerializer.Deserialize(json, type), type));
        throughJson++;
#if !NO_MESSAGEPACK
        var packed = Convert.FromBase64String(Field("msgpack"));
        var again = MessagePack.MessagePackSerializer.Serialize(type, MessagePack.MessagePackSerializer.Deserialize(type, packed));
        string AsJson(byte[] bytes) => JsonSerializer.Serialize(MessagePack.MessagePackSerializer.Deserialize<object>(bytes));
        AssertSame(AsJson(packed), AsJson(again));
        throughMessagePack++;
#endif
    }
    catch (Exception error)
    {
        failures++;
        Console.WriteLine($"{Field("name")} {Field("dir")}: {error}");
    }
}
Console.WriteLine($"json {throughJson}, messagepack {throughMessagePack}, failures {failures}");

static void AssertSame(string before, string after)
{
    if (!JsonElement.DeepEquals(JsonDocument.Parse(before).RootElement, JsonDocument.Parse(after).RootElement))
    {
        throw new Exception($"{before} became {after}");
    }
}
