"""Git repositories on an origin, served by the real `git http-backend`."""

import base64
import subprocess

from .. import PATH, PATIENCE, need
from ..protocols.wire import Message

ENVIRONMENT = {
    "PATH": PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_AUTHOR_NAME": "Tess", "GIT_AUTHOR_EMAIL": "tess@example.test",
    "GIT_COMMITTER_NAME": "Tess", "GIT_COMMITTER_EMAIL": "tess@example.test",
}
# An unprivileged product's user comes to own the test's files.
_ANY_OWNER = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory",
              "GIT_CONFIG_VALUE_0": "*"}
PUSH = {"Content-Type": "application/x-git-receive-pack-request"}


def commands(*refs):
    lines = [f"{'0' * 40} {'a' * 40} {ref}" for ref in refs]
    lines[0] += "\0report-status"
    return "".join(f"{len(line) + 4:04x}{line}" for line in lines).encode() + b"0000"


def git(directory, *arguments, input=None):
    return subprocess.run(
        [need("git"), "-C", directory, *arguments], env=ENVIRONMENT | _ANY_OWNER, input=input,
        text=True, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout.strip()


class Repository:
    """A bare repository whose branch `main` holds a README. `auth` is "user:password"."""

    def __init__(self, origin, root, name, auth=None):
        self.url = f"{origin.url}/{name}"
        self.path = root / name
        self._root, self._auth = root, auth
        self.path.mkdir(parents=True)
        self.git("init", "-q", "--bare", "-b", "main")
        blob = self.git("hash-object", "-w", "--stdin", input="hello from git\n")
        tree = self.git("mktree", input=f"100644 blob {blob}\tREADME\n")
        self.git("update-ref", "refs/heads/main", self.git("commit-tree", "-m", "Begin", tree))
        origin.route(f"/{name}/*", self.serve)

    def git(self, *arguments, input=None):
        return git(self.path, *arguments, input=input)

    def serve(self, request):
        if self._auth and request.header("Authorization") != (
                "Basic " + base64.b64encode(self._auth.encode()).decode()):
            return request.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        body = request.read_body()
        output = subprocess.run(
            ["git", "http-backend"], input=body, capture_output=True, timeout=PATIENCE, env={
                **ENVIRONMENT, **_ANY_OWNER, "GIT_PROJECT_ROOT": self._root,
                "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "tess", "REQUEST_METHOD": request.method,
                "PATH_INFO": request.path, "QUERY_STRING": request.query,
                "CONTENT_LENGTH": str(len(body)),
                "CONTENT_TYPE": request.header("Content-Type") or "",
                "HTTP_CONTENT_ENCODING": request.header("Content-Encoding") or "",
                "HTTP_GIT_PROTOCOL": request.header("Git-Protocol") or ""}).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        cgi = Message(b"CGI\r\n" + head + b"\r\n\r\n")
        request.reply(content, int((cgi.header("Status") or "200")[:3]),
                      [f for f in cgi.headers if f[0] not in ("Status", "Content-Length")])
