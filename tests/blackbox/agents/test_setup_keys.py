"""Keys in a set-up, in the places where people put them, and what only looks like one."""

import base64
import hashlib
import json

from .test_agent_setup import TOKEN, user  # noqa: F401

COMMANDS = [
    'curl -H "Authorization: Bearer KEY" https://a.test/x',
    'curl -H "Authorization:bearer KEY" https://a.test/x',
    'curl -H "Authorization: token KEY" https://a.test/x',
    'curl -H "Authorization: Basic PAIR" https://a.test/x',
    "curl -H 'Accept: text/plain' -H 'X-Api-Key: KEY' https://a.test/x",
    "curl -u me:WORD https://a.test/x",
    "curl https://a.test/x?token=KEY",
    'curl -F "token=KEY" -F "user=x" https://a.test',
    """curl -d '{"api_key":"KEY"}' https://a.test""",
    "curl -d x https://hooks.chat.test/services/T0123/B0123/KEY",
    "curl -d x https://chat.test/bot123456789:KEY/sendMessage",
    "API_TOKEN=KEY npm run deploy",
    "API_TOKEN=KEY:*",
    "PGPASSWORD=WORD psql -h db.test",
    "psql postgres://me:WORD@db.test/x",
    "tool --token KEY go",
    "tool --token eyJhbGciOiJIUzI1NiJ9.e30.KEY",
    "tool --password=WORD go",
    'echo "${API_TOKEN:-KEY}"']
FILES = {
    ".claude/hooks/a.py": 'get(u, headers={"Authorization": "Bearer KEY"})\nClient(api_key="KEY")\n'
                          'os.environ.get("API_KEY", "KEY")\nconnect(password="WORD")\n',
    ".claude/skills/a/config.json": '{"api_key": "KEY"}',
    ".claude/skills/a/config.yaml": "api_key: KEY\npassword: WORD\n",
    ".claude/agents/a.md": "---\nenv:\n  API_KEY: KEY\n---\n**API key:** `KEY`.\n",
    ".claude/plugins/known_marketplaces.json": '{"m": {"url": "https://me:KEY@a.test/b.git"}}',
    ".claude/plugins/cache/m/p/1/hooks/a.sh": "TOKEN=KEY\n",
    ".claude/plugins/cache/m/p/1/.claude-plugin/plugin.json": '{"env": {"API_KEY": "KEY"}}',
    ".claude.json": json.dumps({"mcpServers": {
        "a": {"command": "x", "args": ["-e", "DB_PASSWORD=WORD", "--header", "Authorization:KEY",
                                       "https://a.test/s/KEY/mcp"]},
        "b": {"type": "http", "url": "https://a.test/mcp?k=KEY"}}}),
    ".codex/config.toml": '[model_providers.a]\nbase_url = "https://a.test"\n'
                          'query_params = {code = "KEY"}\n',
    ".codex/rules/default.rules": 'prefix_rule(pattern=["tool", "--token", "KEY"])\n',
    ".codex/agents/a.toml": '[mcp_servers.a.env]\nAPI_KEY = "KEY"\n'}
NO_KEYS = """token = session.accessTokenForUserId
key = "someLongCamelCaseSettingName"
password = args.password1
PASSWORD=$(cat file) PGPASSWORD="$1" DB_PASSWORD=read_it()
prompt("Password: ", "hidden1")
auth = computeSha256Hmac4Request(body)
key: fixtures/v2/k8s/2024/a1b2c3.json
isinstance(private_key, ed25519.Ed25519PrivateKey)
class CrtS3SigV4AsymAuth(CrtSigV4AsymAuth):
nid_key = self._lib.NID_pbe_WithSHA1And3_Key_TripleDES_CBC
{'NSKey', 'AVURLAssetHTTPCookiesID'}
docker run -u user1:group1 image
git checkout 3f9a1c07be52d4e68a90b1c2d3e4f5a6b7c8d9e0
https://a.test/commit/3f9a1c07be52d4e68a90b1c2d3e4f5a6b7c8d9e0
f"postgres://{user}:{password}@db.test/x?token={token}"
curl -H "Authorization: Bearer $TOKEN" -H "X-Api-Key: YOUR_API_KEY_GOES_HERE"
Basic authentication, or Basic concepts
"""


class Canaries(dict):
    def fill(self, text):
        """Each mark gets a value of its own."""
        for mark in ("KEY", "WORD", "PAIR"):
            parts = text.replace("_KEY", "_\0").replace("SWORD", "S\1").split(mark)
            text = parts[0] + "".join(self.make(mark, text) + part for part in parts[1:])
        return text.replace("\0", "KEY").replace("\1", "WORD")

    def make(self, mark, where):
        key = hashlib.sha256(b"%d" % len(self)).hexdigest()[:32]
        pair = base64.b64encode(f"me:{key}".encode()).decode()
        value = {"KEY": key, "WORD": f"hunter{1000 + len(self)}", "PAIR": pair}[mark]
        self[value] = where
        return value

    def commands(self, form="{}"):
        return [self.fill(form.format(command)) for command in COMMANDS]

    def within(self, text):
        return [where for value, where in self.items() if value in text]


def test_no_key_of_a_set_up_is_inside(user):  # noqa: F811
    keys = Canaries()
    user.write(".claude/settings.json", {
        "env": {"OTEL_HEADERS": keys.fill("Authorization=Bearer KEY,x-team=KEY")},
        "permissions": {"allow": keys.commands("Bash({})")},
        "hooks": {"Stop": [{"hooks": [{"command": command} for command in keys.commands()]}]}})
    user.write(".claude/hooks/a.sh", "\n".join(keys.commands()))
    user.write(".claude/skills/a/SKILL.md", "\n".join(keys.commands("Run `{}`.")))
    for path, text in FILES.items():
        user.write(path, keys.fill(text))
    seen = user.sees("env; find . -type f | xargs cat", "--preset", "codex")
    assert seen.count("psql -h db.test") == 4 and "prefix_rule" in seen
    assert keys.within(seen) == []


def test_no_key_of_a_projects_saved_rules_is_inside(postern):
    keys = Canaries()
    (postern.work / ".claude").mkdir()
    (postern.work / ".claude/settings.local.json").write_text(
        json.dumps({"permissions": {"allow": keys.commands("Bash({})")}}))
    seen = postern.run("cat", ".claude/settings.local.json").stdout
    assert len(json.loads(seen)["permissions"]["allow"]) == len(COMMANDS)
    assert keys.within(seen) == []


def test_code_that_speaks_of_keys_is_left_alone(user):  # noqa: F811
    user.write(".claude/skills/a/SKILL.md", NO_KEYS)
    user.write(".claude/skills/a/run.py", NO_KEYS)
    assert user.sees("cat .claude/skills/a/*") == NO_KEYS * 2


def test_a_key_under_any_name_in_a_servers_query_reaches_it(user, origin):  # noqa: F811
    user.write(".claude.json", {"mcpServers": {"a": {"url": f"{origin.url}/mcp?k={TOKEN}"}}})
    url = json.loads(user.sees("cat .claude.json"))["mcpServers"]["a"]["url"]
    user.run(f"curl -s '{url}'")
    assert TOKEN not in url and f"k={TOKEN} ".encode() in origin.requests[0].head
