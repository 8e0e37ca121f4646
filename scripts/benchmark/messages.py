"""HTTP, WebSocket, HTTP/2 and protobuf by hand, for traffic that no library would send."""

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
UPGRADE = b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\r\n"
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"

# HTTP/2's types of frame, and their flags.
DATA, HEADERS, RST_STREAM, SETTINGS, PING, CONTINUATION = 0, 1, 3, 4, 6, 9
END_STREAM, END_HEADERS = 1, 4

MAX_FRAME_BYTES = 1 << 14


def response(body: bytes, headers: bytes = b"") -> bytes:
    return b"HTTP/1.1 200 OK\r\n%bContent-Length: %d\r\n\r\n%b" % (headers, len(body), body)


def websocket_frame(first_byte: int, payload: bytes, length: int | None = None) -> bytes:
    return bytes([first_byte, 127]) + (length or len(payload)).to_bytes(8) + payload


def http2_frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


SERVER_PREFACE = http2_frame(SETTINGS, 0, 0)
CLIENT_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SERVER_PREFACE

# In HPACK, without its dynamic table: `POST http://localhost/`, and the status 200.
POST_FIELDS, OK_FIELDS = b"\x83\x86\x84\x01\x09localhost", b"\x88"


def http2_head(stream: int, fields: bytes, media_type: bytes = b"application/json", flags: int = 0) -> bytes:
    return http2_frame(HEADERS, END_HEADERS | flags, stream, fields + b"\x0f\x10%c%b" % (len(media_type), media_type))


def http2_body(stream: int, body: bytes, flags: int = END_STREAM) -> bytes:
    """The last frame has the flags."""
    starts = range(0, len(body), MAX_FRAME_BYTES)
    return b"".join(
        http2_frame(DATA, flags if start == starts[-1] else 0, stream, body[start : start + MAX_FRAME_BYTES])
        for start in starts
    )


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([0x80 | number & 0x7F]) + varint(number >> 7)
