"""An OAuth issuer on loopback, which also checks MSK's tokens as AWS's own library signs them."""

import base64
import http.server
import json
import threading
import time
import urllib.parse

import jwt
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "fleet", "made-up-secret"
AWS = Credentials("AKIDEXAMPLE", "made/up+secret", "made/up+session==")
REGION = "eu-west-1"


def is_signed_for_msk(token):
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(urllib.parse.parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    del query["User-Agent"]
    request = AWSRequest("GET", f"https://kafka.{REGION}.amazonaws.com/", params=query)
    request.context["timestamp"] = query["X-Amz-Date"]
    signer = SigV4QueryAuth(AWS, "kafka-cluster", REGION)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return (signature, query["Action"], query["X-Amz-Security-Token"]) == (expected, "kafka-cluster:Connect", AWS.token)


class Requests(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if self.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(self.server.key.public_key(), as_dict=True)
            self.answer(200, json.dumps({"keys": [{**key, "kid": "only", "use": "sig"}]}))
        else:
            self.answer(200 if is_signed_for_msk(self.path.removeprefix("/msk/")) else 403, "role")

    def do_POST(self):
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        login = base64.b64decode(self.headers["authorization"].removeprefix("Basic ")).decode()
        if self.server.is_down:
            self.answer(503, "")
        elif (login, form["grant_type"]) != (f"{CLIENT_ID}:{CLIENT_SECRET}", "client_credentials"):
            self.answer(401, json.dumps({"error": "invalid_client"}))
        else:
            self.answer(200, json.dumps({"access_token": self.server.issue(form), "expires_in": self.server.seconds}))

    def log_message(self, *_):
        pass


class Issuer(http.server.ThreadingHTTPServer):
    """Its tokens last `seconds`."""

    def __init__(self, seconds):
        super().__init__(("127.0.0.1", 0), Requests)
        self.url, self.seconds, self.issued, self.is_down = f"http://127.0.0.1:{self.server_port}", seconds, [], False
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def issue(self, form):
        now = int(time.time())
        claims = {"sub": CLIENT_ID, "aud": form["scope"], "iss": self.url, "iat": now, "exp": now + self.seconds + 1}
        self.issued.append(jwt.encode(claims, jwt.Key.load(self.key, "RS256"), "RS256", headers={"kid": "only"}))
        return self.issued[-1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
