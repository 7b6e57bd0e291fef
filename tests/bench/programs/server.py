"""server.py SOCKET TEXT: a web service on asyncio that renders a little JSON for each request."""
import asyncio
import json
import sys


def render(path: bytes) -> bytes:
    items = [{"path": path.decode(), "rank": rank, "price": rank * 1.5} for rank in range(10)]
    return json.dumps(items).encode() + sys.argv[2].encode()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            request = await reader.readuntil(b"\r\n\r\n")
            body = render(request.split()[1])
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    except asyncio.IncompleteReadError:
        writer.close()


async def main() -> None:
    server = await asyncio.start_unix_server(serve, sys.argv[1])
    print("ready", flush=True)
    await server.serve_forever()


asyncio.run(main())
