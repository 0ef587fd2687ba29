"""Git with large content."""

import hashlib
import json
import random

from support import need
from support.clients import assert_inspected, stdout_of
from support.services.git import git

COMMIT = "git -c user.name=Tess -c user.email=tess@example.test commit -qm Add"


def serve_lfs(origin, repository):
    """A stand-in for an LFS server, with the batch API. Gives its objects by id."""
    objects = {}

    @origin.route(f"/{repository.path.name}/info/lfs/*")
    def batch(request):
        if not request.path.endswith("/objects/batch"):
            return request.reply(status=404)
        asked = json.loads(request.read_body())
        answers = [each | {"actions": {asked["operation"]: {
            "href": f"{origin.url}/objects/{each['oid']}"}}} for each in asked["objects"]]
        request.reply(json.dumps({"objects": answers}),
                      headers={"Content-Type": "application/vnd.git-lfs+json"})

    @origin.route("/objects/*")
    def transfer(request):
        name = request.path.removeprefix("/objects/")
        if request.method == "PUT":
            objects[name] = request.read_body()
        request.reply(objects[name] if request.method == "GET" else b"")

    return objects


def test_git_lfs_pushes_and_clones(behind, origin, origins, postern):
    need("git-lfs")
    repository = origins.git(origin)
    objects = serve_lfs(origin, repository)
    content = random.Random(3).randbytes(2 << 20)
    (postern.work / "model.bin").write_bytes(content)
    stdout_of(behind("sh", "-ec", f"""
        git clone -q {repository.url} first; cd first
        git lfs track '*.bin'; sleep 0.2; cp ../model.bin .; git add -A; {COMMIT}; git push -q
        git clone -q {repository.url} ../second""", allow=["api.test"]))
    assert objects == {hashlib.sha256(content).hexdigest(): content}
    assert (postern.work / "second/model.bin").read_bytes() == content
    assert_inspected(postern, "api.test")


def test_git_pushes_100_mib_over_http2_to_an_http1_origin(behind, origin, origins, postern):
    repository = origins.git(origin)
    git(postern.work, "init", "-q")
    # Packed once with no compression, so that neither side spends its time in zlib.
    for settings in (postern.work, repository.path):
        git(settings, "config", "core.compression", "0")
        git(settings, "config", "core.bigFileThreshold", "1m")
    git(repository.path, "config", "receive.unpackLimit", "1")
    (postern.work / "large").write_bytes(random.Random(4).randbytes(100 << 20))
    git(postern.work, "add", "large")
    git(postern.work, "commit", "-qm", "Add")

    result = behind("env", "GIT_TRACE_CURL=1", "GIT_TRACE_CURL_NO_DATA=1", "git", "push", "-q",
                    repository.url, "HEAD:refs/heads/topic", allow=["api.test"])
    stdout_of(result)
    assert "POST /repo.git/git-receive-pack HTTP/2" in result.stderr
    assert repository.git("rev-parse", "topic") == git(postern.work, "rev-parse", "HEAD")
    pack = origin.requests[-1]
    assert pack.version == "HTTP/1.1" and pack.chunked and len(pack.body) > 100 << 20
