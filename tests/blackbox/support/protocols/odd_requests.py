"""Makes up requests that readers of HTTP have been known to read in different ways."""

from dataclasses import dataclass

METHODS = ["GET", "GET", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "PROPFIND"]
PATH_ENDS = ["", "/", "/a/b.txt", "//a", "/./a", "/../a", "/%2e%2e/a", "/a%2Fb", "/a%20b", "/a;v=1",
             "/%41", "/a+b", "/a:b@c", "/~a!$&'()*,=", "/a%0d%0ab", "/" + "long" * 200]
BAD_PATH_ENDS = ["/a b", "/a\tb", "/a#b", "/a\rb", "/a\0b", "/a\r\nX: /"]
QUERIES = ["", "", "?", "?a=1&b=%20", "?/../denied/a", "?a=b?c", "?u=http://other.test/"]
# None of these frames a body, though each looks as if it might.
HARMLESS_FIELDS = [
    ("Transfer_Encoding", "chunked"), ("Content_Length", "3"), ("X-Content-Length", "3"),
    ("X-Note", "Transfer-Encoding: chunked"), ("X-Empty", ""), ("X-Latin", "caf\xe9"),
    ("Cookie", "a=1"), ("Cookie", "b=2"), ("TE", "trailers"), ("Accept", "*/*")]
HOP_FIELDS = [
    ("Connection", "keep-alive"), ("Connection", "Content-Length, Transfer-Encoding, Host"),
    ("Keep-Alive", "timeout=5"), ("Proxy-Connection", "keep-alive"), ("Upgrade", "h2c")]
# Sent beside the field that frames the body.
BAD_LINES = [
    "Content-Length: 3", "Transfer-Encoding: identity", "Transfer-Encoding : chunked",
    " Transfer-Encoding: chunked", "X: a\nTransfer-Encoding: chunked", "X: a\rContent-Length: 3",
    "Transfer-Encoding:\r\n chunked", "Content-Length\t: 3", "Host: other.test", "X: a\0b", ": a"]
BAD_LENGTHS = ["+{}", "{0}, {0}", "{}.0", "0x{:x}", "-{}", "{} 0", "1844674407370955161{}0"]
BAD_CODINGS = ["gzip, chunked", "chunked, chunked", "xchunked", '"chunked"', "chunked;q=1",
               "\vchunked", "chunked, identity"]
CHUNK_SIZES = ["{:x}", "{:x}", "{:X}", "000{:x}", "{:x};a", "{:x};a=b;c=d", '{:x};a="b;c"']
BAD_CHUNKS = ["0x3\r\nabc\r\n", "3\nabc\r\n", "3\r\nabc\n", "3\r\nabcde\r\n", "-3\r\nabc\r\n",
              "3;a\nb\r\nabc\r\n", " 3\r\nabc\r\n", "10000000000000003\r\nabc\r\n"]
BAD_TRAILERS = [("content-length", "3"), ("transfer-encoding", "chunked"), ("host", "other.test")]
BAD_HTTP2_FIELDS = [
    ("transfer-encoding", "chunked"), ("connection", "close"), ("X-Upper", "a"), ("x a", "b"),
    ("x", "a\r\ncontent-length: 3"), ("x\r\ny", "a"), ("host", "other.test"), (":path", "/other")]


@dataclass
class Request:
    method: str
    target: str
    body: str
    is_sound: bool = True  # if not, no origin may take it for a whole request

    @property
    def path(self):
        return self.target.partition("?")[0]


class OddRequests:
    """Each request has a path of its own, under which `made` keeps it."""

    def __init__(self, random, host):
        self.random, self.host, self.made = random, host, {}

    def _chance(self, one_in):
        return self.random.randrange(one_in) == 0

    def _case(self, text):
        mixed = "".join(self.random.choice([letter.lower(), letter.upper()]) for letter in text)
        return self.random.choice([text, text, text.lower(), text.upper(), mixed])

    def _spoil(self, request, choices):
        """Now and then gives one of these, after which the request is not sound."""
        if not choices or not self._chance(30):
            return None
        request.is_sound = False
        return self.random.choice(choices)

    def _request(self):
        smuggled = f"GET /smuggled HTTP/1.1\r\nHost: {self.host}\r\n\r\n"
        body = self.random.choice(
            ["", "", "", "hi", smuggled, "0\r\n\r\n" + smuggled, smuggled * 700])
        request = Request(self.random.choice(METHODS), "", body)
        top = self._case("denied") if self._chance(10) else "open"
        end = self._spoil(request, BAD_PATH_ENDS) or self.random.choice(PATH_ENDS)
        request.target = f"/{top}/{len(self.made)}/x{end}{self.random.choice(QUERIES)}"
        self.made[request.path] = request
        return request

    def _pieces(self, data):
        count = min(len(data), self.random.randrange(4))
        cuts = sorted(self.random.sample(range(len(data)), count))
        return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None]) if data[start:end]]

    def _chunked(self, request):
        chunks = [f"{self.random.choice(CHUNK_SIZES).format(len(piece))}\r\n{piece}\r\n"
                  for piece in self._pieces(request.body)]
        chunks.insert(self.random.randint(0, len(chunks)), self._spoil(request, BAD_CHUNKS) or "")
        trailer = self._spoil(request, BAD_TRAILERS) or self._chance(3) and ("X-Sum", "1")
        trailers = "{}: {}\r\n".format(*trailer) if trailer else ""
        return "".join(chunks) + self.random.choice(["0", "000", "0;a=b"]) + f"\r\n{trailers}\r\n"

    def _http1(self, authority, scheme):
        request, is_old = self._request(), self._chance(6)
        fields = self.random.sample(HARMLESS_FIELDS + HOP_FIELDS, self.random.randrange(4))
        fields += [("Connection", "keep-alive")] * is_old
        fields += [("Host", self._case(authority))] * (not is_old or self._chance(2))
        fields += [("Expect", self._case("100-continue"))] * bool(request.body and self._chance(5))
        body, extra_line = request.body, None
        if not is_old and self._chance(3):
            body, extra_line = self._chunked(request), self._spoil(request, BAD_LINES)
            coding = self._spoil(request, BAD_CODINGS) or self._case("chunked")
            fields.append(("Transfer-Encoding", coding))
        elif body or self._chance(3):
            length = self._spoil(request, BAD_LENGTHS) or self.random.choice(["{}", "{}", "00{}"])
            extra_line = None if is_old else self._spoil(request, BAD_LINES)
            fields.append(("Content-Length", length.format(len(body))))
        spaces = [" ", " ", "", "\t", "  "]
        lines = [f"{self._case(name)}:{self.random.choice(spaces)}{value}"
                 f"{self.random.choice(['', '', ' '])}" for name, value in fields]
        lines += [extra_line] * bool(extra_line)
        self.random.shuffle(lines)
        start = f"{self._case(scheme)}://{self._case(authority)}" if scheme else ""
        first_line = f"{request.method} {start}{request.target} HTTP/1.{0 if is_old else 1}"
        return request, "\r\n".join([first_line, *lines, "", body])

    def http1(self, authority, scheme=None):
        """A pipeline, in the pieces in which to send it. With a scheme, its targets are URLs."""
        made = [self._http1(authority, scheme) for _ in range(self.random.randint(1, 5))]
        text = "".join(text for _, text in made)
        last = made[-1][0]
        missing = self._spoil(last, [1, 2] * bool(last.body))
        return self._pieces(text[:-missing] if missing else text)

    def http2(self, authority, with_trailers):
        """The fields, pieces of body and trailers of one stream."""
        request = self._request()
        head = [(":method", request.method), (":scheme", "https"),
                (":authority", self._case(authority)), (":path", request.target)]
        self.random.shuffle(head)
        head += [(name.lower(), value) for name, value
                 in self.random.sample(HARMLESS_FIELDS, self.random.randrange(4))]
        head += [("expect", "100-continue")] * bool(request.body and self._chance(5))
        trailer = with_trailers and self._chance(4) and ("x-sum", "1")
        if self._chance(2):
            surplus = self._spoil(request, [1, 100] * bool(request.body)) or 0
            head.append(("content-length", str(len(request.body) + surplus)))
        elif request.body:
            trailer = self._spoil(request, BAD_TRAILERS) or trailer
        head += filter(None, [self._spoil(request, BAD_HTTP2_FIELDS)])
        return head, self._pieces(request.body), [trailer] if trailer else []
