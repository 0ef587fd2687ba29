"""Package registries made of static files. Each holds one package, whose content is GREETING."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from .. import need

GREETING = "hello from a package"


def _put(root, path, content):
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def _tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def _zip(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, text in files.items():
            zipped.writestr(name, text)
    return archive.getvalue()


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def npm(server, name="@scope/greet", version="1.0.0"):
    manifest = {"name": name, "version": version}
    tarball = _tar({"package/package.json": json.dumps(manifest), "package/greeting": GREETING})
    path = f"tarballs/{name.rpartition('/')[2]}-{version}.tgz"
    _put(server.files, path, tarball)
    dist = {"tarball": f"{server.url}/{path}",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()}
    _put(server.files, name, json.dumps({
        "name": manifest["name"], "dist-tags": {"latest": version},
        "versions": {version: manifest | {"dist": dist}}}))


def pypi(server):
    """greet, in the index /simple"""
    name = "greet-1.0-py3-none-any.whl"
    files = {
        "greet/greeting": GREETING,
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL":
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}
    record = "greet-1.0.dist-info/RECORD"
    wheel = _zip(files | {record: "".join(f"{path},,\n" for path in [*files, record])})
    _put(server.files, f"wheels/{name}", wheel)
    _put(server.files, "simple/greet/index.html",
         f'<!DOCTYPE html><a href="/wheels/{name}#sha256={_sha256(wheel)}">{name}</a>')


def crates(server):
    """greet, in the sparse index /index/"""
    crate = _tar({"greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
                  "greet-1.0.0/src/lib.rs": "", "greet-1.0.0/greeting": GREETING})
    _put(server.files, "crates/greet/1.0.0/download", crate)
    _put(server.files, "index/config.json", json.dumps({"dl": f"{server.url}/crates"}))
    _put(server.files, "index/gr/ee/greet", json.dumps({
        "name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": _sha256(crate)}))


def go(server):
    """example.test/greet"""
    module, versions = "module example.test/greet\n", server.files / "example.test/greet/@v"
    _put(versions, "list", "v1.0.0\n")
    _put(versions, "v1.0.0.info", json.dumps({"Version": "v1.0.0"}))
    _put(versions, "v1.0.0.mod", module)
    _put(versions, "v1.0.0.zip", _zip({"example.test/greet@v1.0.0/go.mod": module,
                                       "example.test/greet@v1.0.0/greeting": GREETING}))


def apt(server):
    """greet, in a flat repository with no signature"""
    control = ("Package: greet\nVersion: 1.0\nArchitecture: all\n"
               "Maintainer: Tess <tess@example.test>\nDescription: Greets\n")
    tree, file = server.directory / "greet", server.files / "greet_1.0_all.deb"
    _put(tree, "greeting", GREETING)
    _put(tree, "DEBIAN/control", control).parent.chmod(0o755)
    subprocess.run([need("dpkg-deb", "dpkg"), "-Zgzip", "--root-owner-group", "-b", tree, file],
                   check=True, capture_output=True)
    deb = file.read_bytes()
    index = f"{control}Filename: {file.name}\nSize: {len(deb)}\nSHA256: {_sha256(deb)}\n".encode()
    _put(server.files, "Packages", index)
    _put(server.files, "Release", "Date: Thu, 01 Jan 2015 00:00:00 UTC\n"
         f"SHA256:\n {_sha256(index)} {len(index)} Packages\n")
