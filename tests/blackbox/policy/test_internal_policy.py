"""The pages of postern.internal that show the rules and denials, and that ask for a host."""

from support.control import HOLD, Control, send

SITE = "http://postern.internal"


def test_rules_and_denials(postern, origin):
    proxy = postern.serve(policy={"unlisted": "deny", "deny": ["bad.test"],
                                  "allow": [{"host": "api.test", "methods": ["GET"]}]})
    assert proxy.get(f"{SITE}/rules?json").json() == {
        "unlisted": "deny", "allow": ["{host: api.test, methods: [GET]}"], "ask": [],
        "deny": ["bad.test"]}
    assert "deny:\n  - bad.test\n" in proxy.get(f"{SITE}/rules").text
    assert proxy.get(f"{SITE}/denials").text == "Nothing has been refused.\n"
    for number in range(60):
        proxy.get(f"http://n{number}.test/")
    proxy.request("PUT", "https://api.test/", body=b"x")
    denials = proxy.get(f"{SITE}/denials?json").json()
    assert [denial["destination"] for denial in denials[:2]] == ["api.test:443", "n59.test:80"]
    assert "  needs: {host: api.test, methods: [PUT]}\n" in proxy.get(f"{SITE}/denials").text

    for host, code in (("new.test", "not_allowed"), ("bad.test", "denied_by_rule")):
        reply = proxy.request("POST", f"{SITE}/ask?host={host}&reason=x")
        assert (reply.status, reply.text.split(":")[0]) == (403, code)
    assert not postern.audit("prompt")
    origin.assert_untouched()


def test_asking_for_a_host_is_an_ordinary_question(postern, origin, origins):
    other = origins("other.test")
    proxy = postern.serve(policy={**HOLD, "ask": ["guarded.test"]})
    control = Control(postern)

    def ask(host, answer, **more):
        waiting = send(proxy, "postern.internal", "POST", "/ask",
                       f"host={host}&reason=for+the+docs%1b[2J".encode())
        question = control.question()
        assert (question["host"], question["path"]) == (host, "/")
        assert question["stated_reason"] == "for the docs\\x1b[2J"
        assert "for the docs" in postern.output("prompts")
        control.call("POST", f"/v1/questions/{question['id']}/answer", {"answer": answer, **more})
        with waiting:
            return waiting.read_reply()

    assert ask("other.test", "once").status == 409
    assert ask("other.test", "deny").text.startswith("prompt_denied")
    assert proxy.get("https://other.test/").reason == "prompt_denied"
    assert ask("api.test", "session", read_only=True).text == (
        "approved: {host: api.test:443, methods: [GET, HEAD]}\n")
    origin.assert_untouched()
    assert proxy.get("https://api.test/").status == 200
    assert postern.record("prompt", host="api.test")["stated_reason"].startswith("for the docs")

    for form, status in (("host=guarded.test&reason=x", 409), ("host=127.0.0.1&reason=x", 403),
                         ("host=a.test", 400), ("host=*.test&reason=x", 400),
                         ("host=a.test&reason=" + "x" * 201, 400), ("x" * 5000, 400)):
        assert proxy.request("POST", f"{SITE}/ask", body=form.encode()).status == status, form
    assert control.get("/v1/questions") == []
    other.assert_untouched()


def test_nobody_is_asked_while_learning(postern):
    proxy = postern.serve(policy={"unlisted": "learn"})
    assert proxy.request("POST", f"{SITE}/ask?host=a.test&reason=x").text == "learned: a.test:443\n"
