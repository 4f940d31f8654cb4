import hashlib
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pooch
import pytest

from subjfair.base.errors import InputError
from subjfair.datasets import compas as source
from subjfair.datasets import load_compas

# Invented people, laid out like the original: personal columns, and two names that come twice.
ORIGINAL = b"""\
id,name,sex,dob,age,age_cat,race,juv_fel_count,decile_score,juv_misd_count,juv_other_count,\
priors_count,c_case_number,c_charge_degree,decile_score,score_text,priors_count,two_year_recid
1,private one,Male,1950-01-01,66,Greater than 45,Other,0,1,2,3,4,private-1,F,1,Low,4,0
2,private two,Female,1990-01-01,26,25 - 45,Hispanic,1,8,0,0,5,private-2,M,8,High,5,1
"""
KEPT = """\
sex,race,age,age_cat,juv_fel_count,juv_misd_count,juv_other_count,priors_count,c_charge_degree,\
decile_score,score_text,two_year_recid
Male,Other,66,Greater than 45,0,2,3,4,F,1,Low,0
Female,Hispanic,26,25 - 45,1,0,0,5,M,8,High,1
""".splitlines()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Stand in for the public address, with the cache and temporary files under `tmp_path`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, ORIGINAL
        monkeypatch.setattr(source, "_URL", f"http://127.0.0.1:{server.server_port}/original.csv")
        monkeypatch.setattr(source, "_SHA256", hashlib.sha256(ORIGINAL).hexdigest())
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SUBJFAIR_DATA", raising=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_the_real_table_gives_the_published_rates(data_folder, monkeypatch, server):
    monkeypatch.setenv("SUBJFAIR_DATA", str(data_folder))
    table = load_compas()
    pd.testing.assert_frame_equal(table, pd.read_csv(data_folder / "compas.csv"))
    scores = table.query("race == 'African-American' and two_year_recid == 0")["decile_score"]
    assert ((scores > 4).sum(), len(scores), server.requests) == (805, 1795, 0)


def test_it_downloads_once_and_keeps_nothing_personal(server, tmp_path):
    table = load_compas()
    assert table.to_csv(index=False).splitlines() == KEPT
    pd.testing.assert_frame_equal(load_compas(), table)
    assert server.requests == 1
    assert [path.read_text().splitlines() for path in files_under(tmp_path)] == [KEPT]


def test_the_original_saved_by_hand_gives_the_same_columns(monkeypatch, server, tmp_path):
    (tmp_path / "compas.csv").write_bytes(ORIGINAL)
    monkeypatch.setenv("SUBJFAIR_DATA", str(tmp_path))
    assert load_compas().to_csv(index=False).splitlines() == KEPT
    assert server.requests == 0


def test_a_changed_download_is_refused_and_not_kept(server, tmp_path):
    server.body = ORIGINAL.replace(b"Low", b"High")
    with pytest.raises(InputError, match="wrong checksum"):
        load_compas()
    assert files_under(tmp_path) == []


def test_with_neither_source_it_says_what_to_do(monkeypatch, server, tmp_path):
    server.status = 503
    with pytest.raises(InputError, match=r"SUBJFAIR_DATA is not set.*failed. Save http"):
        load_compas()
    monkeypatch.setenv("SUBJFAIR_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"has no compas.csv"):
        load_compas()


def test_another_table_under_its_name_is_refused(monkeypatch, tmp_path):
    (tmp_path / "compas.csv").write_text("a,b\n1,2\n")
    monkeypatch.setenv("SUBJFAIR_DATA", str(tmp_path))
    with pytest.raises(InputError, match="is not the COMPAS table"):
        load_compas()
