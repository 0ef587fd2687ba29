"""Real nginx as an origin."""

import json
import os
import subprocess

from .. import PATH, PATIENCE, need, wait_for

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 4096; }}
http {{
  log_format record escape=json '{{"connection": $connection, "request": "$request",'
    '"host": "$http_host", "sni": "$ssl_server_name", "status": $status,'
    '"length": "$content_length"}}';
  access_log access.log record;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  client_max_body_size 0;
  server {{
    listen {address}:80; listen {address}:443 ssl;
    ssl_certificate {identity.certificate_file}; ssl_certificate_key {identity.key_file};
    root files; dav_methods PUT;
    {directives}
  }}
}}
"""


class Nginx:
    """Serves the directory `files`, and stores a PUT there."""

    def __init__(self, name, address, identity, directory, directives=""):
        program = need("nginx")
        self.name, self.address = name, address
        self.url = f"https://{name}"
        self.greeting = f"hello from {name}\n"
        self.directory, self.files = directory, directory / "files"
        self.files.mkdir(parents=True)
        (self.files / "index.html").write_text(self.greeting)
        # Started by root, nginx would hand its directories to another user.
        user = "user root;" if os.geteuid() == 0 else ""
        (directory / "nginx.conf").write_text(user + CONFIG.format(
            address=f"[{address}]" if ":" in address else address, identity=identity,
            directives=directives))
        self._process = subprocess.Popen(
            [program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"], env={"PATH": PATH})
        wait_for(lambda: (directory / "nginx.pid").exists() or self._process.poll() is not None)
        assert self._process.poll() is None, "nginx did not start"

    @property
    def requests(self):
        """Its access log, in which a request appears just after its reply."""
        lines = (self.directory / "access.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def assert_untouched(self):
        """Sees only requests. To rule out a bare connection too, use the Python origin."""
        assert self.requests == []

    def close(self):
        self._process.kill()
        self._process.wait(PATIENCE)
