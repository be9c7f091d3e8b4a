"""What the limiter charges, against the fake driver's true count."""

import pytest

from tests.limiter.harness import CARD_MIB, CONTEXT_MIB, ROOM_MIB, SHARE_MIB
from tests.limiter.ways import WAYS


@pytest.fixture
def program(machine):
    """The fake driver aborts it if the card ever holds more than the share."""
    started = machine.start(FAKE_CUDA_ALARM_MIB=SHARE_MIB)
    started("use()")
    yield started
    assert started.kill() == ""


@pytest.mark.parametrize("way", WAYS)
def test_each_way_is_counted_stopped_and_given_back(program, way):
    for _ in range(2):
        assert program(f"[take(160, {way!r}) for _ in range(6)]") == [True] * 5 + [False]
        assert program("true_mib()") >= CONTEXT_MIB + 5 * 160
        assert program("info()") == (SHARE_MIB - program("true_mib()"), SHARE_MIB)
        program("free_all(), cu('cuCtxSynchronize'), cu('cuDeviceGraphMemTrim', 0)")
        assert program("true_mib(), info()") == (CONTEXT_MIB, (ROOM_MIB, SHARE_MIB))


def test_all_that_is_reported_free_can_be_had(program):
    assert program(f"take({ROOM_MIB + 2}), take({ROOM_MIB}), info()") == (False, True, (0, SHARE_MIB))
    assert program("free_all(), take(512), info()") == (None, True, (ROOM_MIB - 512, SHARE_MIB))


def test_every_report_gives_the_share(program):
    assert program("info('cuMemGetInfo')") == (ROOM_MIB, SHARE_MIB)
    assert program("[get('cuDeviceTotalMem' + form, 1) / MIB for form in ('', '_v2')]") == [SHARE_MIB] * 2
    assert program("get('cuMemGetInfo_v2', 0) / MIB, cu('cuMemGetInfo_v2', 0, 0)") == (ROOM_MIB, None)


def test_a_report_never_promises_more_than_the_card_has(machine):
    neighbour, program = machine.start(LD_PRELOAD=None), machine.start(GPUPACK_MEMORY_MIB=2 * CARD_MIB)
    assert neighbour(f"use(), take({CARD_MIB - 2 * CONTEXT_MIB - 100})")[1]
    assert program("use(), info(), take(200)") == (None, (100, CARD_MIB), False)
    neighbour.kill()
    assert program("info()") == (CARD_MIB - CONTEXT_MIB, CARD_MIB)


def test_what_the_driver_refuses_costs_nothing(program):
    for call in (
        "cuMemAllocManaged(byref(c_uint64()), c_uint64(MIB), 0)",
        "cuMemAlloc_v2(None, c_uint64(MIB))",
        "cuMemCreate(byref(c_uint64()), c_uint64(MIB + 1), place(), c_uint64())",
        "cuArrayCreate_v2(byref(c_uint64()), None)",
        "cuMemFree_v2(c_uint64(12345))",
        "cuMemPoolDestroy(c_uint64(get('cuDeviceGetDefaultMemPool', 0)))",
    ):
        assert program(f"driver().{call}, info()") == (1, (ROOM_MIB, SHARE_MIB)), call


def test_sizes_that_overflow_are_refused(program):
    for call in (
        "cuMemAlloc_v2(byref(c_uint64()), c_uint64(-1))",
        "cuMemAllocAsync(byref(c_uint64()), c_uint64(-1), None)",
        "cuMemAllocPitch_v2(byref(c_uint64()), byref(c_uint64()), c_uint64(2**32), c_uint64(2**32), 4)",
        "cuArray3DCreate_v2(byref(c_uint64()), packed('QQQIII', 2**32, 2**32, 2**32, FLOAT, 4, 0))",
    ):
        assert program(f"driver().{call}, info()") == (2, (ROOM_MIB, SHARE_MIB)), call


def test_a_page_counts_until_its_last_small_block_is_freed(program):
    program("held.extend(made('cuMemAlloc_v2', 'cuMemFree_v2', 1000) for _ in range(20480))")
    program("[held[i]() for i in range(20480) if i % 2048] and None")
    assert program("true_mib(), info()[0]") == (CONTEXT_MIB + 20, ROOM_MIB - 20)


def test_host_memory_is_not_counted(program):
    program("get('cuMemCreate', 2048 * MIB, place(0, HOST), 0)")
    for pool in ("new_pool(0, HOST)", "get('cuMemGetDefaultMemPool', packed('Ii', HOST, 0), PINNED)"):
        assert program(f"bool(in_stream(2048, pool={pool})), info()") == (True, (ROOM_MIB, SHARE_MIB))


@pytest.mark.parametrize(
    "allocation",
    [
        "get('cuMemCreate', 512 * MIB, place(1), 0)",
        "in_stream(512, pool=new_pool(1))",
        "in_stream(512, pool=get('cuDeviceGetDefaultMemPool', 1))",
        "in_stream(512, pool=get('cuDeviceGetMemPool', 1))",
        "in_stream(512, pool=get('cuMemGetMemPool', packed('Ii', DEVICE, 1), PINNED))",
        "in_stream(512, stream=held[0])",
    ],
)
def test_memory_is_charged_to_the_card_that_it_lands_on(program, allocation):
    program("use(1), held.append(get('cuStreamCreate', 0)), use(0)")
    assert program(f"bool({allocation}), info()[0], use(1), info()[0]") == (True, ROOM_MIB, None, ROOM_MIB - 512)


def test_a_full_pool_is_used_again_without_being_emptied(program):
    program("keep_in_pool(), take(896, 'stream'), free_all(), cu('cuCtxSynchronize')")
    assert program("[take(128, 'stream') for _ in range(4)], true_mib()") == ([True] * 4, CONTEXT_MIB + 896)


@pytest.mark.parametrize("idle", ["keep_in_pool(), take(896, 'stream')", "take(896, 'graph node')"])
@pytest.mark.parametrize("way", ["plain", "pool", "graph node", "context, detached"])
def test_idle_memory_is_given_up_before_anything_is_refused(program, idle, way):
    program(f"{idle}, free_all(), cu('cuCtxSynchronize')")
    assert program(f"true_mib(), take(800, {way!r})") == (CONTEXT_MIB + 896, True)


def test_a_pool_that_grows_despite_idle_memory_is_brought_back(machine):
    """Another stream cannot have what is still being freed."""
    program = machine.start()
    program("use(), in_stream(640, stream=get('cuStreamCreate', 0))()")
    assert program("take(640, 'stream'), true_mib()") == (True, CONTEXT_MIB + 640)


def test_a_graph_is_charged_for_its_peak_and_can_run_again(program):
    program("held.extend(get('cuGraphInstantiateWithFlags', capture(*[mib] * 9)[0], 0) for mib in (800, 640))")
    program("[cu('cuGraphLaunch', graph, 0) for graph in held * 3]")
    assert program("true_mib(), info()[0]") == (CONTEXT_MIB + 800, ROOM_MIB - 800)
    assert program("take(800), driver().cuGraphLaunch(c_uint64(held[0]), None)") == (True, 2)


@pytest.mark.parametrize(
    "end", ["cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxRelease_v2"]
)
def test_a_primary_context_is_charged_once_and_its_blocks_end_with_it(program, end):
    program("use(), cu('cuGreenCtxDestroy', get('cuGreenCtxCreate', 0, 0, 0)), cu('cuDevicePrimaryCtxRelease', 0)")
    assert program("take(256), take(256, 'virtual'), info()[0]") == (True, True, ROOM_MIB - 512)
    assert program(f"cu({end!r}, 0), use(), info()[0]") == (None, None, ROOM_MIB - 256)


def test_a_context_that_no_hook_saw_made_is_charged(machine):
    assert machine.start()("use(0, 'fake_cuda_retain_privately'), info()[0]") == (None, ROOM_MIB)


def test_a_share_too_small_for_a_context_says_so(machine):
    program = machine.start(GPUPACK_MEMORY_MIB=64)
    assert program("cu('cuInit', 0), driver().cuDevicePrimaryCtxRetain(byref(c_uint64()), 0)") == (None, 2)
    message = program.kill()
    assert "limit of 64 MiB" in message and "no room for a CUDA context, which takes about 80 MiB" in message


@pytest.mark.parametrize("look_up", ["cuModuleGetGlobal", "cuModuleGetGlobal_v2", "cuLibraryGetGlobal"])
def test_a_variable_in_ptx_is_charged_once_it_is_looked_up(program, look_up):
    module = program("get('cuModuleLoadData', b'.global .b8 data[268435456];')")
    program(f"[get({look_up!r}, 0, {module}, b'data') for _ in range(2)]")
    assert program(f"info()[0], cu('cuModuleUnload', {module}), info()[0]") == (ROOM_MIB - 256, None, ROOM_MIB)


def test_an_unknown_format_is_let_through_with_one_warning(machine):
    program = machine.start()
    program("use(), [get('cuArrayCreate_v2', packed('QQII', 65536, 65536, 0xEE, 1)) for _ in range(2)]")
    assert program.kill() == "gpupack: the memory limit does not cover an array of an unknown format\n"
