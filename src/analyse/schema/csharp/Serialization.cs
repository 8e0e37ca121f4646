    // These types keep what the serializers would otherwise change: absent keys, empty arrays and bytes.
    using System;
    using System.Collections.Generic;
    using System.Text.Json;
    using System.Text.Json.Serialization;
#if !NO_MESSAGEPACK
    using System.Buffers;
    using System.Linq;
    using System.Reflection;
    using MessagePack;
    using MessagePack.Formatters;
#endif

    /// <summary>A value whose key may be absent, which differs from null. The default is absent.</summary>
    [JsonConverter(typeof(WrapperConverterFactory))]
    [MessagePackFormatter(typeof(OptionalFormatter<>))]
    public readonly record struct Optional<T>(T Value)
    {
        public bool IsPresent { get; } = true;

        public static implicit operator Optional<T>(T value) => new(value);
    }

    /// <summary>An object, or [] where Value is null. PHP sends [] for an empty object.</summary>
    [JsonConverter(typeof(WrapperConverterFactory))]
    [MessagePackFormatter(typeof(OrEmptyArrayFormatter<>))]
    public readonly record struct OrEmptyArray<T>(T? Value) where T : class
    {
        public static implicit operator OrEmptyArray<T>(T value) => new(value);
    }

    /// <summary>Bytes: bin in MessagePack, and {"$bin": "base64"} in JSON, as shadowtap shows them.</summary>
    [MessagePackFormatter(typeof(BinaryFormatter))]
    public readonly record struct Binary([property: JsonPropertyName("$bin")] byte[] Bytes);

    public sealed class WrapperConverterFactory : JsonConverterFactory
    {
        public override bool CanConvert(Type type) => type.IsGenericType;

        public override JsonConverter CreateConverter(Type type, JsonSerializerOptions options)
        {
            var isOptional = type.GetGenericTypeDefinition() == typeof(Optional<>);
            var converter = isOptional ? typeof(OptionalConverter<>) : typeof(OrEmptyArrayConverter<>);
            return (JsonConverter)Activator.CreateInstance(converter.MakeGenericType(type.GetGenericArguments()))!;
        }
    }

    public sealed class OptionalConverter<T> : JsonConverter<Optional<T>>
    {
        public override Optional<T> Read(ref Utf8JsonReader reader, Type type, JsonSerializerOptions options) =>
            new(JsonSerializer.Deserialize<T>(ref reader, options)!);

        public override void Write(Utf8JsonWriter writer, Optional<T> value, JsonSerializerOptions options) =>
            JsonSerializer.Serialize(writer, value.Value, options);
    }

    public sealed class OrEmptyArrayConverter<T> : JsonConverter<OrEmptyArray<T>> where T : class
    {
        public override OrEmptyArray<T> Read(ref Utf8JsonReader reader, Type type, JsonSerializerOptions options)
        {
            if (reader.TokenType != JsonTokenType.StartArray)
            {
                return new(JsonSerializer.Deserialize<T>(ref reader, options));
            }
            reader.Read();
            return reader.TokenType == JsonTokenType.EndArray ? default : throw new JsonException("Expected an object or [].");
        }

        public override void Write(Utf8JsonWriter writer, OrEmptyArray<T> value, JsonSerializerOptions options) =>
            JsonSerializer.Serialize(writer, value.Value ?? (object)Array.Empty<int>(), options);
    }

#if !NO_MESSAGEPACK
    public sealed class OptionalFormatter<T> : IMessagePackFormatter<Optional<T>>
    {
        public void Serialize(ref MessagePackWriter writer, Optional<T> value, MessagePackSerializerOptions options) =>
            options.Resolver.GetFormatterWithVerify<T>().Serialize(ref writer, value.Value, options);

        public Optional<T> Deserialize(ref MessagePackReader reader, MessagePackSerializerOptions options) =>
            new(options.Resolver.GetFormatterWithVerify<T>().Deserialize(ref reader, options));
    }

    public sealed class OrEmptyArrayFormatter<T> : IMessagePackFormatter<OrEmptyArray<T>> where T : class
    {
        public void Serialize(ref MessagePackWriter writer, OrEmptyArray<T> value, MessagePackSerializerOptions options)
        {
            if (value.Value is null)
            {
                writer.WriteArrayHeader(0);
                return;
            }
            options.Resolver.GetFormatterWithVerify<T>().Serialize(ref writer, value.Value, options);
        }

        public OrEmptyArray<T> Deserialize(ref MessagePackReader reader, MessagePackSerializerOptions options)
        {
            if (reader.NextMessagePackType != MessagePackType.Array)
            {
                return new(options.Resolver.GetFormatterWithVerify<T>().Deserialize(ref reader, options));
            }
            return reader.ReadArrayHeader() == 0 ? default : throw new MessagePackSerializationException("Expected a map or [].");
        }
    }

    public sealed class BinaryFormatter : IMessagePackFormatter<Binary>
    {
        public void Serialize(ref MessagePackWriter writer, Binary value, MessagePackSerializerOptions options) =>
            writer.Write(value.Bytes);

        public Binary Deserialize(ref MessagePackReader reader, MessagePackSerializerOptions options) =>
            new(reader.ReadBytes()?.ToArray() ?? Array.Empty<byte>());
    }

    /// <summary>Writes a record as a map without its absent keys, and keeps the keys that have no property.</summary>
    public sealed class RecordFormatter<T> : IMessagePackFormatter<T?> where T : class
    {
        private static readonly Dictionary<string, Member> Members = typeof(T).GetProperties()
            .Where(property => property.IsDefined(typeof(KeyAttribute)))
            .ToDictionary(property => property.GetCustomAttribute<KeyAttribute>()!.StringKey!, property => new Member(property));

        private static readonly PropertyInfo? OtherKeys = typeof(T).GetProperties()
            .FirstOrDefault(property => property.IsDefined(typeof(JsonExtensionDataAttribute)));

        public void Serialize(ref MessagePackWriter writer, T? value, MessagePackSerializerOptions options)
        {
            if (value is null)
            {
                writer.WriteNil();
                return;
            }
            var entries = new List<(string Key, Type Type, object? Value)>();
            foreach (var (key, member) in Members)
            {
                var inner = member.Property.GetValue(value);
                if (!member.IsOptional || !Equals(inner, member.Absent))
                {
                    entries.Add((key, member.Property.PropertyType, inner));
                }
            }
            if (OtherKeys?.GetValue(value) is Dictionary<string, object?> others)
            {
                entries.AddRange(others.Select(other => (other.Key, typeof(object), other.Value)));
            }

            // Compression is for a whole message, and not for each value in it.
            options = options.WithCompression(MessagePackCompression.None);
            writer.WriteMapHeader(entries.Count);
            foreach (var entry in entries)
            {
                writer.Write(entry.Key);
                MessagePackSerializer.Serialize(entry.Type, ref writer, entry.Value, options);
            }
        }

        public T? Deserialize(ref MessagePackReader reader, MessagePackSerializerOptions options)
        {
            if (reader.TryReadNil())
            {
                return null;
            }
            options = options.WithCompression(MessagePackCompression.None);
            options.Security.DepthStep(ref reader);
            var value = Activator.CreateInstance<T>();
            var others = new Dictionary<string, object?>();
            for (var left = reader.ReadMapHeader(); left > 0; left--)
            {
                var isInteger = reader.NextMessagePackType == MessagePackType.Integer;
                var key = isInteger ? FormattableString.Invariant($"{reader.ReadInt64()}") : reader.ReadString() ?? "";
                if (Members.TryGetValue(key, out var member))
                {
                    member.Property.SetValue(value, MessagePackSerializer.Deserialize(member.Property.PropertyType, ref reader, options));
                }
                else
                {
                    others[key] = MessagePackSerializer.Deserialize<object?>(ref reader, options);
                }
            }
            OtherKeys?.SetValue(value, others);
            reader.Depth--;
            return value;
        }

        private sealed record Member(PropertyInfo Property)
        {
            public bool IsOptional { get; } = Property.IsDefined(typeof(JsonIgnoreAttribute));

            public object? Absent { get; } = Property.PropertyType.IsValueType ? Activator.CreateInstance(Property.PropertyType) : null;
        }
    }
#else
    // Without the MessagePack package, its attributes do nothing.
    internal sealed class MessagePackObjectAttribute : Attribute { }
    internal sealed class IgnoreMemberAttribute : Attribute { }
    internal sealed class KeyAttribute : Attribute { public KeyAttribute(string key) { } }
    internal sealed class MessagePackFormatterAttribute : Attribute { public MessagePackFormatterAttribute(Type formatter) { } }
    internal sealed class OptionalFormatter<T> { }
    internal sealed class OrEmptyArrayFormatter<T> { }
    internal sealed class BinaryFormatter { }
    internal sealed class RecordFormatter<T> { }
#endif
