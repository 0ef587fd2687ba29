"""Git with large content."""

import hashlib
import json
import random

from support import need
from support.clients import assert_inspected, stdout_of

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
        git lfs track '*.bin'; cp ../model.bin .; git add -A; {COMMIT}; git push -q
        git clone -q {repository.url} ../second""", allow=["api.test"]))
    assert objects == {hashlib.sha256(content).hexdigest(): content}
    assert (postern.work / "second/model.bin").read_bytes() == content
    assert_inspected(postern, "api.test")
