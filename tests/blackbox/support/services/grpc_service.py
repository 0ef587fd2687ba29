"""A real gRPC server or client, as a program. The messages are plain bytes.

    grpc_service.py serve ADDRESS KEY_FILE CERTIFICATE_FILE
    grpc_service.py call TARGET METHOD...
"""

import json
import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def token_of(context):
    return dict(context.invocation_metadata()).get("authorization", "")


def unary(request, context):
    context.set_trailing_metadata([("sum", "7")])
    return request.upper()


def fail(request, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such book")


def token(request, context):
    print(token_of(context), flush=True)
    return token_of(context).encode()


def zipped(request, context):
    context.set_compression(grpc.Compression.Gzip)
    return b"a" * 2000 + (token_of(context).encode() if request == b"leak" else b"")


def endless(request, context):
    yield b"begun"
    done = queue.Queue()
    context.add_callback(lambda: done.put(None))
    done.get()
    print("cancelled", flush=True)


def serve(address, key_file, certificate_file):
    one = grpc.unary_unary_rpc_method_handler
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("t.Test", {
        "Unary": one(unary), "Fail": one(fail), "Token": one(token), "Zipped": one(zipped),
        "Up": grpc.stream_unary_rpc_method_handler(lambda parts, _: b"%d" % sum(map(len, parts))),
        "Down": grpc.unary_stream_rpc_method_handler(lambda *_: iter([bytes(100_000)] * 30)),
        "Endless": grpc.unary_stream_rpc_method_handler(endless),
        "Chat": grpc.stream_stream_rpc_method_handler(lambda parts, _: (part for part in parts)),
    })])
    server.add_insecure_port(f"{address}:80")
    server.add_secure_port(f"{address}:443", grpc.ssl_server_credentials(
        [(Path(key_file).read_bytes(), Path(certificate_file).read_bytes())]))
    server.start()
    print("ready", flush=True)
    server.wait_for_termination()


def call_one(channel, method):
    name, _, argument = method.partition("=")
    path = f"/t.Test/{name}"
    options = {"timeout": 30}
    if "KEY" in os.environ:
        options["metadata"] = [("authorization", os.environ["KEY"])]
    if name == "Up":
        return channel.stream_unary(path)(iter([bytes(100_000)] * 30), **options).decode()
    if name == "Down":
        return sum(map(len, channel.unary_stream(path)(b"", **options)))
    if name == "Endless":
        return [print(part.decode(), flush=True)
                for part in channel.unary_stream(path)(b"", **options)]
    if name == "Chat":
        # Each message is sent only when the one before has come back.
        outgoing, heard = queue.Queue(), []
        replies = channel.stream_stream(path)(iter(outgoing.get, None), **options)
        for word in argument.split(","):
            outgoing.put(word.encode())
            heard.append(next(replies).decode())
        outgoing.put(None)
        return heard + list(replies)
    reply, state = channel.unary_unary(path).with_call(argument.encode(), **options)
    return [reply.decode(), dict(state.trailing_metadata())]


def call(target, *methods):
    channel = (grpc.insecure_channel(target) if target.endswith(":80")
               else grpc.secure_channel(target, grpc.ssl_channel_credentials()))
    for method in methods:
        try:
            result = call_one(channel, method)
        except grpc.RpcError as error:
            result = {"code": error.code().name, "details": error.details(),
                      "reason": dict(error.trailing_metadata()).get("x-postern-reason")}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
