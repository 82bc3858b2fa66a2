"""Where work runs never changes its result."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import anchormap as am
from anchormap.arrays import CELLS_PER_CHUNK
from anchormap.runtime import Runtime
from anchormap.store.saved import write_model

QUICK = {"id": "id", "time": "time", "event": "event", "search": "quick", "quiet": True}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as connected:
        yield connected


def kill_a_busy_worker(client, killed):
    pids, deadline = client.run(os.getpid), time.monotonic() + 60
    while not killed and time.monotonic() < deadline:
        time.sleep(0.02)
        if busy := [worker for worker, tasks in client.processing().items() if tasks]:
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed.append(busy[0])


def assert_same_tables(first, second):
    assert first.tables.keys() == second.tables.keys()
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name], check_exact=True)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_a_map_does_not_depend_on_the_number_of_threads(method, deck, ratings):
    def organized(threads):
        with threadpool_limits(threads):
            return am.organize(deck, ratings, method=method, jobs=threads, quiet=True)

    assert_same_tables(organized(1), organized(3))


def test_two_workers_with_one_killed_give_the_tables_of_one_process(client, cohort):
    killed = []
    killer = threading.Thread(target=kill_a_busy_worker, args=(client, killed))
    killer.start()
    shared = am.explain(cohort.head(400), folds=2, scheduler=client.scheduler.address, **QUICK)
    killer.join()
    assert killed
    assert_same_tables(shared, am.explain(cohort.head(400), folds=2, jobs=1, **QUICK))


def test_heavy_searches_give_the_same_in_one_process_or_two(cohort, monkeypatch):
    monkeypatch.setattr("anchormap.nets.search.HEAVY_CELLS", 0)
    assert_same_tables(*(am.explain(cohort.head(300), jobs=jobs, folds=1, clusters=2, **QUICK) for jobs in (1, 2)))


def in_blocks(table, path, rows):
    """With so many empty columns that a block of the file has about these `rows`."""
    width = CELLS_PER_CHUNK // 4 // rows - table.shape[1]
    table.reindex(columns=[*table, *(f"empty_{at}" for at in range(width))]).to_csv(path, index=False)


def test_apply_over_parquet_parts_and_in_blocks(client, trained, cohort, command, tmp_path):
    write_model(trained, tmp_path)
    (tmp_path / "parts").mkdir()
    for start in range(0, 1_200, 500):
        cohort[start : start + 500].to_parquet(tmp_path / f"parts/{start:04}.parquet")
    command(
        "apply",
        tmp_path,
        tmp_path / "parts",
        "--out",
        tmp_path / "a.csv",
        "--scheduler",
        client.scheduler.address,
    )
    in_blocks(cohort, tmp_path / "all.csv", 500)
    assert (
        "First in rows 1 to 500" in command("apply", tmp_path, tmp_path / "all.csv", "--out", tmp_path / "b.csv").stderr
    )
    fitted = trained.rows.assign(split="new").drop(columns=["fold", "log_risk"])
    for name in ("a.csv", "b.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name)[fitted.columns], fitted, atol=1e-6)


def test_an_embedding_file_is_streamed_beside_its_table(ready, embedded, command, tmp_path):
    write_model(ready, tmp_path)
    in_blocks(embedded[["id", "age"]], tmp_path / "new.csv", 250)
    arguments = [
        "apply",
        tmp_path,
        tmp_path / "new.csv",
        "--out",
        tmp_path / "a.csv",
        "--embedding",
        tmp_path / "e.npy",
    ]
    np.save(tmp_path / "e.npy", pd.concat([embedded] * 2).filter(like="emb_"))
    assert "1,200 rows, and the table has 600" in command(*arguments, code=2).stderr
    assert not (tmp_path / "a.csv").exists()
    np.save(tmp_path / "e.npy", embedded.filter(like="emb_"))
    command(*arguments)
    assert pd.read_csv(tmp_path / "a.csv")["cluster 2"].to_numpy() == pytest.approx(ready.rows["cluster 2"])


def test_a_scheduler_that_does_not_answer(cohort, monkeypatch):
    monkeypatch.setattr("distributed.Client", lambda address, **given: Client(address, **given | {"timeout": 0.3}))
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(am.InputError, match="No Dask scheduler answers"):
            am.explain(cohort, scheduler=f"tcp://127.0.0.1:{unlistening.getsockname()[1]}", **QUICK)


def test_cuda_agrees_with_the_processor_or_is_refused(cohort, trained):
    if not torch.cuda.is_available():
        with pytest.raises(am.InputError, match="finds no GPU"):
            am.explain(cohort, device="cuda", **QUICK)
    else:
        found = am.explain(cohort, device="cuda", folds=1, **QUICK).summary["concordance"]["test"]
        assert found == pytest.approx(trained.summary["concordance"]["test"], abs=0.01)


def test_a_worker_process_that_dies_gets_one_message():
    with pytest.raises(am.InputError, match=r"killed during 'Folds'.*--jobs 1"):
        Runtime(jobs=2).map("Folds", os._exit, [(1,), (1,)], share="processes")


def test_a_task_that_kills_every_cluster_worker_gets_one_message():
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    cluster = LocalCluster(**options, scheduler_kwargs={"allowed_failures": 0})
    with cluster, pytest.raises(am.InputError, match="'Folds' was killed"):
        Runtime(scheduler=cluster.scheduler_address).map("Folds", os._exit, [(1,)])


@pytest.mark.parametrize("share", [None, "threads"])
def test_torch_out_of_memory_is_a_memory_error(share):
    with pytest.raises(MemoryError, match="memory ran out"):
        Runtime(jobs=2).map("Nets", torch.empty, [(2**60,), (2**60,)], share=share)


def test_apply_without_a_gpu(paper, hospitals, command, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    write_model(paper, tmp_path)
    hospitals[0].to_csv(tmp_path / "new.csv", index=False)
    arguments = ["apply", tmp_path, tmp_path / "new.csv", "--out", tmp_path / "a.csv", "--device", "cuda"]
    assert "finds no GPU" in command(*arguments, code=2).stderr


def test_each_thread_of_a_map_is_held_to_one_thread():
    """In a new interpreter, since OpenMP reads its default only once."""
    script = """
import sklearn.cluster, threadpoolctl
from anchormap.runtime import Runtime
pools = threadpoolctl.ThreadpoolController()
assert "openmp" in {each["user_api"] for each in pools.info()}
found = Runtime(jobs=2).map("Limits", pools.info, [()] * 4, share="threads")
print({each["num_threads"] for own in found for each in own})
"""
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": "3"}, text=True)
    assert said.strip() == "{1}"
