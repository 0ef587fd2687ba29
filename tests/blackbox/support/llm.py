"""What the tests of the `llm` rule share."""

import json

from .services.origin import Origin

JSON = {"Content-Type": "application/json"}
RULE = {"host": "api.test", "llm": {}}
MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
GENERATE = "/v1beta/models/gemini-x:generateContent"
URL = "https://other.test/DATA"
USAGE = {"usage": {"input_tokens": 7, "output_tokens": 3}}
# More than is held before the decision.
LONG = "a line of a long prompt\n" * 50_000


class Provider(Origin):
    """Answers anything with some usage. `whole` has the bodies that arrived to their end."""

    def __init__(self, *start):
        super().__init__(*start)
        self.whole, self.received = [], b""
        self.route("/*", self.answer)

    def answer(self, request):
        for piece in request.pieces:
            request.body += piece
            self.received += piece
        self.whole.append(request.body)
        request.reply(json.dumps(USAGE | {"id": f"file-{len(self.whole)}"}), headers=JSON)


def serve(postern, *allow, rule=RULE, **policy):
    return postern.serve(allow=[rule, *allow], policy={"unlisted": "deny"} | policy)


def encoded(document):
    if isinstance(document, dict):
        document = json.dumps(document)
    return document.encode() if isinstance(document, str) else document


def post(proxy, path, document, headers=None):
    return proxy.request("POST", f"https://api.test{path}", JSON | (headers or {}),
                         encoded(document))


def message(*blocks, **more):
    return {"model": "m", "messages": [{"role": "user", "content": list(blocks)}], **more}


def image(url=URL):
    return {"type": "image", "source": {"type": "url", "url": url}}


def text(words):
    return {"type": "text", "text": words}


def form(*fields):
    """Gives a multipart body and its headers."""
    body = b"".join(b'--mark\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
                    % (name.encode(), encoded(value)) for name, value in fields)
    return body + b"--mark--\r\n", {"Content-Type": "multipart/form-data; boundary=mark"}
