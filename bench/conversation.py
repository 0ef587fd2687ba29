"""A coding agent's request to the Messages API, late in a long task, made of real source text."""

import base64
import functools
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path

from common import CHECKOUT, MIB, Failure

REQUEST_BYTES = 4 * MIB
MODEL = "bench-model"
SOURCES = ["app/**/*.[ch]pp", "app/**/*.js", "proxy/**/*.[ch]pp", "docs/**/*.md", "tests/**/*.py"]
TOOLS = ["Read", "Grep", "Bash", "Edit", "Write", *(f"mcp__tracker__tool_{n}" for n in range(19))]


def encode(document: object) -> bytes:
    """As JSON.stringify does."""
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def source_lines(chance: random.Random) -> Iterator[str]:
    """Each line once: the checkout's files, and then those of Python's library."""
    own = sorted(path for pattern in SOURCES for path in CHECKOUT.glob(pattern))
    library = sorted(Path(os.__file__).parent.glob("*.py"))
    for path in [*chance.sample(own, len(own)), *library]:
        yield from path.read_text("utf-8", "replace").splitlines()
    raise Failure("the checkout and Python's library have too little text for the request")


class Conversation:
    def __init__(self) -> None:
        self.chance = random.Random(3)
        self.source = source_lines(self.chance)

    def lines(self, usual: int) -> list[str]:
        """Most pieces are short, and a few are many times the usual length."""
        count = min(1 + int(usual * self.chance.lognormvariate(0, 1)), 2000)
        return [next(self.source) for _ in range(count)]

    def text(self, usual: int) -> str:
        return "\n".join(self.lines(usual))

    def opaque(self, size: int) -> str:
        return base64.b64encode(self.chance.randbytes(size)).decode()

    def tool(self, name: str) -> object:
        kinds: list[dict[str, object]] = [
            {"type": "string"}, {"type": "integer", "minimum": 0}, {"type": "boolean"},
            {"type": "array", "items": {"type": "string", "enum": ["open", "closed"]}}]
        names = self.chance.sample(["file_path", "url", "pattern", "type", "limit", "source"], 4)
        properties = {key: self.chance.choice(kinds) | {"description": self.text(1)}
                      for key in names}
        return {"name": name, "description": self.text(20), "input_schema": {
            "type": "object", "properties": properties, "required": names[:2],
            "additionalProperties": False, "$schema": "http://json-schema.org/draft-07/schema#"}}

    def call(self) -> tuple[str, object, str]:
        """A tool's name, its input and its result."""
        path = f"/home/user/project/src/part_{self.chance.randrange(300)}.cpp"
        name, = self.chance.choices(TOOLS[:5], [6, 3, 4, 5, 1])
        if name == "Read":
            numbered = (f"{at:6}→{line}" for at, line in enumerate(self.lines(80), 1))
            return name, {"file_path": path}, "\n".join(numbered)
        if name == "Grep":
            found = (f"{path}:{at}:{line}" for at, line in enumerate(self.lines(8), 1))
            return name, {"pattern": r"\bjudge\(", "output_mode": "content", "-n": True}, (
                "\n".join(found))
        if name == "Bash":
            return name, {"command": self.text(1), "timeout": 120_000}, self.text(20)
        change = ({"content": self.text(80)} if name == "Write"
                  else {"old_string": self.text(4), "new_string": self.text(6)})
        return name, {"file_path": path, **change}, f"The file {path} has been updated."

    def turn(self) -> list[object]:
        said: list[object] = []
        results = []
        if self.chance.random() < 0.3:
            said.append({"type": "thinking", "thinking": self.text(8),
                         "signature": self.opaque(self.chance.randint(200, 1200))})
        if self.chance.random() < 0.7:
            said.append({"type": "text", "text": self.text(2)})
        for _ in range(self.chance.choice([1, 1, 1, 2, 3])):
            (name, given, result), call = self.call(), f"toolu_{self.opaque(18)}"
            said.append({"type": "tool_use", "id": call, "name": name, "input": given})
            results.append({"tool_use_id": call, "type": "tool_result", "content": result})
        return [{"role": "assistant", "content": said}, {"role": "user", "content": results}]


@functools.cache
def agent_request() -> bytes:
    """Whole turns, until there are REQUEST_BYTES."""
    conversation = Conversation()
    messages: list[object] = [{"role": "user", "content": conversation.text(10)}]
    request = {"model": MODEL, "messages": messages,
               "system": [{"type": "text", "text": conversation.text(200),
                           "cache_control": {"type": "ephemeral"}}],
               "tools": [conversation.tool(name) for name in TOOLS], "max_tokens": 32_000}
    size = len(encode(request))
    while size < REQUEST_BYTES:
        turn = conversation.turn()
        messages += turn
        size += len(encode(turn)) - 1
    return encode(request)
