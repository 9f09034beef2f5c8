import caffe
import pytest

from support.netkit import dense, inputs, layer, net, run_python


@pytest.mark.unsanitized
def test_a_net_too_large_is_refused_before_its_weights_are_filled():
    # 256 MiB a layer, of which the first hundred would fit many machines.
    layers = caffe.memory_limit() // 2**28 + 1
    text = inputs(b0=(1, 8192)) + "".join(dense(f"b{i + 1}", f"b{i}", 8192) for i in range(layers))
    done = run_python(
        "import caffe, re, sys\n"
        r"peak = lambda: int(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
        "\nbefore = peak()\n"
        "try: caffe.Net.from_string(sys.stdin.read(), caffe.TEST)\n"
        "except caffe.Error as error: print(error)\n"
        "print(peak() - before)",
        input=text,
    )
    message, growth_kib = done.stdout.splitlines()
    assert "past the limit" in message and int(growth_kib) < 100 << 10


def test_layers_that_share_memory_count_once():
    values = min(caffe.memory_limit() // 16, 2**30)
    layers = caffe.memory_limit() // (4 * values) + 2
    net(inputs(x=(values,)), *(layer("ReLU", f"relu{i}", ["x"], ["x"]) for i in range(layers)))


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_the_limit_of_a_container_counts(tmp_path, membership, file):
    def limit(text):
        files = {"proc/self/cgroup": membership, f"sys/fs/cgroup/{file}": text}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return caffe.memory_limit(str(tmp_path))

    assert limit(3 << 20) - limit(1 << 20) == 2 << 20
    assert limit(1 << 20) < limit("max") == limit(2**63 - 4096)


def test_a_filler_that_fails_names_its_layer():
    bilinear = dense("wrong", "x", 2).replace("xavier", "bilinear")
    with pytest.raises(caffe.Error, match="layer 'wrong'"):
        net(inputs(x=(1, 2)), bilinear, dense("later", "wrong", 2))
