"""The demo's client, which runs inside the sandbox: fetch.py URL ['Name: value']..."""

import os
import sys
import urllib.error
import urllib.request


def main(url: str, *fields: str) -> None:
    request = urllib.request.Request(url)
    for field in fields:
        name, _, value = os.path.expandvars(field).partition(": ")
        request.add_header(name, value)
    try:
        reply = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    print(reply.status, reply.reason)
    print(reply.read().decode().rstrip())


if __name__ == "__main__":
    main(*sys.argv[1:])
