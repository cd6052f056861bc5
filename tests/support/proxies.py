"""Real proxies on loopback, each with no more configuration than it needs: PgBouncer, nginx and Caddy."""

import os
import socket

from tests.support.processes import Server, program_path


class _Proxy(Server):
    startup_errors = (OSError,)

    def is_up(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class PgBouncer(_Proxy):
    """In transaction mode. It takes its few server connections in turn, so each client meets all of them."""

    def __init__(self, postgres):
        program = program_path("pgbouncer")
        super().__init__()
        self.avoid_root()
        (self.folder / "users.txt").write_text('"shop" "hunter2"')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        self.command = [program, "pgbouncer.ini"]

    def url(self, name):
        return f"postgresql://shop:hunter2@127.0.0.1:{self.port}/{name}"


class Nginx(_Proxy):
    """Serves the service under the prefix /shop. `location` holds any further directives."""

    def __init__(self, service, location=""):
        program = program_path("nginx")
        super().__init__()
        temp_paths = " ".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        passing = f"if ($request_uri ~ ^/shop(/.*)) {{ proxy_pass {service.url}$1; }}"  # This keeps %2F as it is.
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temp_paths} "
            f"server {{ listen 127.0.0.1:{self.port}; location /shop/ {{ {passing} {location} }} }} }}"
        )
        self.command = [program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.url = f"http://127.0.0.1:{self.port}/shop"


class Caddy(_Proxy):
    """Serves the service under the prefix /shop."""

    def __init__(self, service):
        program = program_path("caddy")
        super().__init__()
        (self.folder / "Caddyfile").write_text(
            f"{{\nadmin off\n}}\nhttp://:{self.port} {{\nbind 127.0.0.1\n"
            f"handle_path /shop/* {{\nreverse_proxy {service.url}\n}}\n}}\n"
        )
        self.command = [program, "run"]
        self.options = {
            "env": os.environ | dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(self.folder))
        }
        self.url = f"http://127.0.0.1:{self.port}/shop"
