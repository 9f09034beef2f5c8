"""Give the pooling layers of any net another method."""

import math
from functools import partial

from caffe.proto.caffe_pb2 import LayerParameter, NetParameter, PoolingParameter

from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import surgery
from rankcaffe.nets.job import Job
from rankcaffe.options import Recipe

TAKE_P_A = ("rankweighting", "rankstochastic")

_Shapes = dict[str, tuple[int, ...]]


def with_pooling(job: Job, recipe: Recipe) -> Job:
    """Apply pool, select_num and p_a to the recipe's pool_layers, or to the local layers."""
    if recipe.pool_layers:
        names = surgery.named_layers(job.net, recipe.pool_layers, ["Pooling"], "pool_layers")
    else:
        names = _local_layers(job)
    if recipe.pool and not names:
        raise RankcaffeError("the net has no local Pooling layer: name others with --pool-layers")
    needs_shapes = recipe.pool == "rankave" and not recipe.select_num
    shapes = _blob_shapes(job) if needs_shapes else {}
    return job.edited(partial(_replace, names, recipe, shapes))


def _blob_shapes(job: Job) -> _Shapes:
    nets = [job.deploy] if job.deploy else filter(None, (job.test_net(), job.train_net()))
    return {
        name: tuple(blob.shape)
        for net in nets
        for name, blob in surgery.instantiate(net).blobs.items()
    }


def _local_layers(job: Job) -> set[str]:
    """Nets from before global_pooling, such as GoogLeNet, spell their global average out."""
    shapes = _blob_shapes(job)
    return {
        layer.name
        for layer in job.net.layer
        if layer.type == "Pooling"
        and not layer.pooling_param.global_pooling
        and (layer.pooling_param.pool != PoolingParameter.AVE or shapes[layer.top[0]][2:] != (1, 1))
    }


def _replace(names: set[str], recipe: Recipe, shapes: _Shapes, net: NetParameter) -> None:
    for layer in (layer for layer in net.layer if layer.type == "Pooling" and layer.name in names):
        fields = layer.pooling_param
        if recipe.pool and recipe.pool != _method(layer):
            fields.pool = PoolingParameter.PoolMethod.Value(recipe.pool.upper())
            surgery.clear(fields, "select_num", "p_a", "normalize_weights")
            if recipe.pool == "rankave":
                fields.select_num = recipe.select_num or math.ceil(_cells(layer, shapes) / 2)
            elif recipe.pool in TAKE_P_A:
                fields.p_a = fields.p_a  # The default, written out for the reader.
        if recipe.select_num and _method(layer) == "rankave":
            fields.select_num = recipe.select_num
        if recipe.p_a and _method(layer) in TAKE_P_A:
            fields.p_a = recipe.p_a


def _method(layer: LayerParameter) -> str:
    return PoolingParameter.PoolMethod.Name(layer.pooling_param.pool).lower()


def _cells(layer: LayerParameter, shapes: _Shapes) -> int:
    fields = layer.pooling_param
    if fields.global_pooling:
        return math.prod(shapes[layer.bottom[0]][2:])
    return fields.kernel_size**2 or fields.kernel_h * fields.kernel_w
