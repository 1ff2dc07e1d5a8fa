"""The few fields of XLA's and TpuGraphs' protobuf messages that tpuml reads."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any
ELEMENT_TYPES = "invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128".split()  # noqa: SIM905
"""By number. Later numbers are types of 8 bits or fewer."""

# A field is `number:name`, then `=type` unless it is an integer, then `*` if it is repeated.
_MESSAGES = {
    "Layout": "1:minor_to_major*",
    "Shape": "2:element_type 3:dimensions* 4:tuple_shapes=Shape* 5:layout=Layout",
    "WindowAxis": "1:size 2:stride 3:padding_low 4:padding_high 5:window_dilation 6:base_dilation 7:reversal",
    "Window": "1:dimensions=WindowAxis*",
    "Convolution": "3:kernel_input_feature 4:kernel_output_feature 6:kernel_spatial* 7:input_batch 8:input_feature "
    "9:output_batch 10:output_feature 11:input_spatial*",
    "Slice": "1:start 2:limit 3:stride",
    "Edges": "1:low 2:high",
    "Padding": "1:dimensions=Edges*",
    "Dot": "1:lhs_contracting* 2:rhs_contracting* 3:lhs_batch* 4:rhs_batch*",
    "Gather": "1:offset* 2:collapsed* 3:start_index_map*",
    "Metadata": "2:op_name=bytes",
    "Literal": "4:s32s* 5:s64s* 6:u32s*",
    "Instruction": "1:name=string 2:opcode=string 3:shape=Shape 7:metadata=Metadata 8:literal=Literal "
    "9:parameter_number 13:tuple_index 14:dimensions* 15:window=Window 16:convolution=Convolution 17:slices=Slice* "
    "20:dynamic_slice_sizes* 21:padding=Padding 30:dot=Dot 33:gather=Gather 34:gather_slice_sizes* 35:id "
    "36:operand_ids* 38:called_computation_ids* 50:feature_group_count 58:batch_group_count 60:is_stable "
    "63:comparison_direction=string",
    "Computation": "1:name=string 2:instructions=Instruction* 5:id 6:root_id",
    "Module": "1:name=string 3:computations=Computation* 6:entry_computation_id",
    "Wrapped": "1:module=Module",
    "Tiles": "1:kernel_bounds* 2:output_bounds* 3:input_bounds*",
    "OpConfig": "1:tiles=Tiles",
    "TensorLayout": "1:dims*",
    "NodeLayouts": "1:tensors=TensorLayout*",
    "Layouts": "1:nodes=NodeLayouts*",
    "ModuleConfig": "1:layouts=Layouts",
    "Profile": "4:compute_time_ns",
    "Run": "1:op_config=OpConfig 2:module_config=ModuleConfig 3:error=bytes 4:profile=Profile 5:is_default",
    "Tuned": "1:module=Module 3:runs=Run* 4:config_index_to_node*",
    "TuningData": "1:modules=Tuned*",
    # Only to tell users what else they have named.
    "TensorFlowNode": "1:name=string 2:op=string",
    "GraphDef": "1:nodes=TensorFlowNode*",
    "Versioned": "1:version 2:second=bytes* 7:graph=bytes",
}


def message(name: str) -> Message:
    """An empty message."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"tpuml.{name}"))()


@cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="tpuml.proto", package="tpuml", syntax="proto3")
    kinds = descriptor_pb2.FieldDescriptorProto
    scalars = {"": kinds.TYPE_INT64, "string": kinds.TYPE_STRING, "bytes": kinds.TYPE_BYTES}
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for text in fields.split():
            number, _, rest = text.removesuffix("*").partition(":")
            field, _, kind = rest.partition("=")
            described.field.add(
                name=field,
                number=int(number),
                label=kinds.LABEL_REPEATED if text.endswith("*") else kinds.LABEL_OPTIONAL,
                type=scalars.get(kind, kinds.TYPE_MESSAGE),
                type_name=None if kind in scalars else f".tpuml.{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
