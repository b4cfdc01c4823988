"""The relay behind `stores.delayed`: bytes pass unchanged, but the first bytes of each request wait."""

import asyncio
import re
import socket
import sys

REQUEST_LINE = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) /\S* HTTP/1\.1\r\n")


class Side(asyncio.BufferedProtocol):
    """One end of a relayed connection."""

    def __init__(self, seconds, peer=None):
        self.seconds, self.peer = seconds, peer
        self.memory = memoryview(bytearray(1 << 19))

    def connection_made(self, transport):
        self.transport = transport
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.peer is None:
            transport.pause_reading()
            self.connecting = asyncio.ensure_future(self.connect())

    async def connect(self):
        loop = asyncio.get_running_loop()
        _, self.peer = await loop.create_connection(lambda: Side(0, self), "127.0.0.1", int(sys.argv[2]))
        self.transport.resume_reading()

    def get_buffer(self, sizehint):
        return self.memory

    def buffer_updated(self, size):
        data = bytes(self.memory[:size])
        if self.seconds and REQUEST_LINE.match(data):
            self.transport.pause_reading()
            asyncio.get_running_loop().call_later(self.seconds, self.release, data)
        else:
            self.peer.transport.write(data)

    def release(self, data):
        self.transport.resume_reading()
        self.peer.transport.write(data)

    def pause_writing(self):
        self.peer.transport.pause_reading()

    def resume_writing(self):
        self.peer.transport.resume_reading()

    def connection_lost(self, error):
        if self.peer:
            self.peer.transport.close()


async def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    await asyncio.get_running_loop().create_server(lambda: Side(float(sys.argv[3])), sock=listener, backlog=1024)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
