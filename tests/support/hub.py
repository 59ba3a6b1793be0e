"""A mock of the Hugging Face Hub on the loopback address, for programs that the tests start."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "0" * 40


@contextmanager
def serving_hub(repositories, cache, monkeypatch):
    """`repositories` maps each name to its folder."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            name, kind, rest = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/?([^/]*)/?[^/]*/?(.*)", path).groups()
            if name not in repositories:
                return self.send_error(404)
            folder, rest = repositories[name], unquote(rest)
            files = {x.relative_to(folder).as_posix(): x.read_bytes() for x in folder.rglob("*") if x.is_file()}
            tags = {key: hashlib.sha1(content).hexdigest() for key, content in files.items()}
            tree = [{"type": "file", "path": key, "size": len(files[key]), "oid": tags[key]} for key in files]
            about = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": key} for key in files]}
            body = files[rest] if kind == "resolve" else json.dumps(tree if kind == "tree" else about).encode()
            self.send_response(200)
            for header in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": tags.get(rest, "0")}.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(body) if self.command == "GET" else None

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(cache)}
        settings |= {"HF_HUB_OFFLINE": "0", "HF_HUB_ETAG_TIMEOUT": "60", "HF_HUB_DISABLE_TELEMETRY": "1"}
        for setting in (settings | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(*setting)
        try:
            yield
        finally:
            server.shutdown()
