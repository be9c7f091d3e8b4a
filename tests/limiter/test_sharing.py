"""Which processes share a limit, where it comes from, and that no share is lost."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.limiter.harness import CARD_MIB, CONTEXT_MIB, FAKES, ROOM_MIB, SHARE_MIB, UUIDS, build, need

FREE_IN_CHILD = [sys.executable, "-S", "-c", "from tests.limiter.ways import *; use(); print(int(info()[0]))"]
BESIDE_512 = ROOM_MIB - CONTEXT_MIB - 512


def holding_512(machine, *wrapper, **changes):
    program = machine.start(wrapper, **changes)
    assert program("use(), take(512)") == (None, True)
    return program


def ledger_of(program):
    lines = Path(f"/proc/{program.popen.pid}/maps").read_text().splitlines()
    return next(Path(line.split()[5]) for line in lines if "gpupack-ledger" in line)


def with_mounts(script):
    """A wrapper that runs the script in a mount namespace of its own."""
    command = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    need(subprocess.run([*command, "true"], capture_output=True).returncode == 0, "mount namespaces")
    return [*command, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def with_files(limits, container):
    return with_mounts(
        f"mount -t tmpfs none /etc; mkdir /etc/gpupack; printf '{limits}' >/etc/gpupack/limits;"
        f"echo '{container}' >/etc/gpupack/container"
    )


def test_a_killed_process_gives_its_share_back_at_once(machine):
    first, second = holding_512(machine), machine.start()
    assert second("use(), take(512), info()[0]") == (None, False, BESIDE_512)
    first.kill()
    assert second(f"take({ROOM_MIB})")


@pytest.mark.parametrize(
    "call",
    [
        "'cuCtxSynchronize'",
        "'cuCtxSynchronize_v2', 0",
        "'cuStreamSynchronize', 0",
        "'cuStreamSynchronize_ptsz', 0",
        "'cuEventSynchronize', 0",
    ],
)
def test_a_process_that_goes_quiet_does_not_keep_what_its_pool_gave_up(machine, call):
    machine.start()(f"use(), take(512, 'stream'), free_all(), cu({call})")
    assert machine.start()("use(), info()[0]") == (None, ROOM_MIB - CONTEXT_MIB)


def test_a_stopped_process_keeps_its_share_and_holds_up_nobody(machine):
    holding_512(machine).popen.send_signal(signal.SIGSTOP)
    assert machine.start()("use(), take(512), take(256)") == (None, False, True)


def test_a_child_neither_keeps_nor_drops_its_parents_share(machine):
    parent, other = holding_512(machine), machine.start()
    parent("os.waitpid(os.fork() or os._exit(driver().cuMemAlloc_v2(byref(c_uint64()), c_uint64(MIB))), 0)")
    assert other("use(), info()[0]") == (None, BESIDE_512)
    child = parent("os.fork() or (os.closerange(0, 3), driver().pause())")
    try:
        parent.kill()
        assert other("info()[0]") == ROOM_MIB
    finally:
        os.kill(child, signal.SIGKILL)


def test_exec_gives_the_share_back(machine):
    first = holding_512(machine)
    assert first("os.execlp('sh', 'sh', '-c', 'echo 1; read line')") == 1
    assert machine.start()("use(), info()[0]") == (None, ROOM_MIB)


def test_it_keeps_no_descriptor_that_a_program_could_close(machine):
    first = holding_512(machine)
    assert sorted(os.listdir(f"/proc/{first.popen.pid}/fd")) == ["0", "1", "2"]


def test_a_deleted_ledger_is_made_again(machine):
    first = holding_512(machine)
    ledger_of(first).unlink()
    second = machine.start()
    second("use()")
    assert (first("info()[0]"), second("info()[0]")) == (BESIDE_512, BESIDE_512)


def test_a_new_group_deletes_only_unused_ledgers(machine, tmp_path):
    live, dead = holding_512(machine), holding_512(machine, GPUPACK_LIMIT_GROUP=tmp_path / "dead")
    paths = [ledger_of(live), ledger_of(dead)]
    dead.kill()
    holding_512(machine, GPUPACK_LIMIT_GROUP=tmp_path / "new")
    assert [path.exists() for path in paths] == [True, False]


def test_cards_go_by_uuid_however_a_process_numbers_them(machine):
    holding_512(machine, CUDA_VISIBLE_DEVICES="1,0")
    assert machine.start()("use(0), info()[0], use(1), info()[0]") == (None, ROOM_MIB, None, BESIDE_512)


def test_another_user_shares_the_limit_whatever_the_umask(machine):
    need(os.geteuid() == 0, "root")
    holding_512(machine, "sh", "-c", 'umask 077; exec "$@"', "sh")
    other = machine.start(FAKE_CUDA_STATE=None)
    assert other("cu('cuInit', 0), os.setuid(12345), use(), info()[0]")[-1] == BESIDE_512


@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_processes_still_share_when_dev_shm_has_no_room(machine, options):
    wrapper = with_mounts(f"mount -t tmpfs -o {options} none /dev/shm")
    first = holding_512(machine, *wrapper)
    assert machine.run(*wrapper, *FREE_IN_CHILD) == str(BESIDE_512)
    ledger_of(first).unlink()


def test_with_nowhere_to_write_a_process_is_limited_alone(machine):
    wrapper = with_mounts("mount -t tmpfs -o ro none /dev/shm; mount --rbind /tmp /tmp; mount -o remount,bind,ro /tmp")
    program = holding_512(machine, *wrapper, FAKE_CUDA_STATE=None)
    assert program("take(512), info()[0]") == (False, ROOM_MIB - 512)
    assert program.kill().count("has the memory limit to itself") == 1


def test_by_default_descendants_share_and_programs_started_apart_do_not(machine):
    first = holding_512(machine, GPUPACK_LIMIT_GROUP=None)
    assert machine.run(*FREE_IN_CHILD, GPUPACK_LIMIT_GROUP=None) == str(ROOM_MIB)
    run = "int(__import__('subprocess').check_output({}))"
    orphan = ["sh", "-c", '"$@" &', "sh", *FREE_IN_CHILD]
    assert first(run.format(orphan)) == BESIDE_512
    # As a parent in Go does, which passes on only the environment that it was started with.
    assert first(run.format(f"{FREE_IN_CHILD}, env={machine.env({'GPUPACK_LIMIT_GROUP': None})}")) == BESIDE_512


def test_the_limit_outlasts_the_environment(machine):
    assert machine.start()("driver().clearenv(), use(), info()")[-1] == (ROOM_MIB, SHARE_MIB)


def test_the_files_come_before_the_variables(machine, tmp_path):
    wrapper = with_files(f"\\n{UUIDS[0].upper()}  2048\\n", tmp_path)
    first = holding_512(machine, *wrapper, GPUPACK_LIMIT_GROUP="one", GPUPACK_MEMORY_MIB=None)
    second = machine.start(wrapper, GPUPACK_LIMIT_GROUP="two")
    assert second("use(), info(), use(1), info()[1]") == (None, (2048 - 2 * CONTEXT_MIB - 512, 2048), None, CARD_MIB)
    assert machine.run(*with_files(f"{UUIDS[0]} 1024", tmp_path / "other"), *FREE_IN_CHILD) == str(ROOM_MIB)
    assert (first.kill(), second.kill()) == ("", "")


def test_an_empty_file_or_no_setting_means_no_limit(machine):
    assert machine.run(*with_files("", "any"), *FREE_IN_CHILD) == str(CARD_MIB - CONTEXT_MIB)
    assert machine.run(*FREE_IN_CHILD, GPUPACK_MEMORY_MIB=None) == str(CARD_MIB - CONTEXT_MIB)


@pytest.mark.parametrize("value", ["8Gi", "0", "-1", "1024 2048"])
def test_a_bad_limit_is_named_and_ignored(machine, tmp_path, value):
    by_variable = machine.start(GPUPACK_MEMORY_MIB=value)
    by_file = machine.start(with_files(f"{UUIDS[0]} {value}\\n{UUIDS[1]} 512", tmp_path))
    assert by_variable("use(), info()[1]") == (None, CARD_MIB)
    assert by_file("use(), info()[1], use(1), info()[1]") == (None, CARD_MIB, None, 512)
    for program in (by_variable, by_file):
        (line,) = program.kill().splitlines()
        assert line.endswith(value)


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    return build(tmp_path_factory.mktemp("stress") / "stress", "stress.c", FAKES / "libcuda.so.1")


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIMITER_SEEDS", 16))))
def test_threads_forks_and_kills_never_pass_the_limit_leak_or_hang(machine, stress, seed):
    output = machine.run(stress, seed, FAKE_CUDA_ALARM_MIB=SHARE_MIB, FAKE_CUDA_DELAY_US=seed % 2 * 300)
    granted, refused = map(int, output.split())
    assert granted > 500
    assert refused > 100
