#include "cuda/own_kernel.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "cuda/handles.hpp"

namespace tensorbus::provider::cuda {
namespace {

unsigned blocks_for(std::uint32_t items, std::uint32_t per_block) {
  return (items + per_block - 1) / per_block;
}

Dims innermost_first(const Tensor& tensor) {
  Dims axes = tensor.order();
  std::ranges::reverse(axes);
  return axes;
}

/// Describes `axes` of views that agree on them, merging neighbours wherever every view allows it,
/// since each axis costs a kernel a division.
Extents describe(std::span<const Tensor> views, const Dims& axes, std::span<Operand> operands) {
  Extents extents{0, 1};
  std::ranges::fill(extents.sizes, 1);
  for (std::size_t i = 0; i < views.size(); ++i) operands[i] = {views[i].dtype};
  for (const std::int64_t axis : axes) {
    const auto size = static_cast<std::uint32_t>(views[0].shape[axis]);
    if (size == 1) continue;
    const int last = extents.rank - 1;
    bool merges = last >= 0;
    for (std::size_t i = 0; merges && i < views.size(); ++i) {
      merges =
          views[i].strides[axis] == std::int64_t{operands[i].strides[last]} * extents.sizes[last];
    }
    if (!merges) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        operands[i].strides[extents.rank] = static_cast<std::int32_t>(views[i].strides[axis]);
      }
      ++extents.rank;
    }
    extents.sizes[extents.rank - 1] *= size;
    extents.count *= size;
  }
  extents.rank = std::max(extents.rank, 1);
  return extents;
}

}  // namespace

OwnKernel::OwnKernel(const Step& step) {
  if (const auto* pool = std::get_if<Pool>(&step.work)) {
    set_up(step, *pool);
  } else if (const auto* reduce = std::get_if<Reduce>(&step.work)) {
    set_up(step, *reduce);
  } else {
    set_up(step, std::get<Elementwise>(step.work));
  }
}

void OwnKernel::set_up(const Step& step, const Elementwise& work) {
  auto& arguments = arguments_.emplace<ElementwiseArguments>();
  std::vector<Tensor> views = step.inputs;
  views.push_back(step.output);
  arguments.extents = describe(views, innermost_first(step.output), arguments.operands);
  arguments.links = static_cast<int>(work.chain.size());
  std::ranges::copy(work.chain, arguments.chain);
  function_ = elementwise_kernel(arguments.extents.rank);
  blocks_ = blocks_for(arguments.extents.count, block_size);
}

void OwnKernel::set_up(const Step& step, const Pool& work) {
  auto& arguments = arguments_.emplace<PoolArguments>();
  const Tensor& input = step.inputs[0];
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  arguments = {{4, static_cast<std::uint32_t>(step.output.count())},
               {input.dtype},
               {step.output.dtype},
               work.reduction,
               work.counts_padding};
  const Dims axes = innermost_first(step.output);
  for (int i = 0; i < 4; ++i) {
    const std::int64_t axis = axes[i];
    arguments.extents.sizes[i] = step.output.shape[axis];
    arguments.output.strides[i] = narrow(step.output.strides[axis]);
    if (axis < 2) {
      arguments.input.strides[i] = narrow(input.strides[axis]);
      continue;
    }
    const Window& window = work.window;
    const std::int64_t side = axis - 2;
    arguments.axes[side] = {i,
                            narrow(input.shape[axis]),
                            narrow(input.strides[axis]),
                            narrow(window.size[side]),
                            narrow(window.stride[side]),
                            narrow(window.dilation[side]),
                            narrow(window.pad_before[side]),
                            narrow(window.pad_after[side])};
  }
  function_ = pool_kernel();
  blocks_ = blocks_for(arguments.extents.count, block_size);
}

void OwnKernel::set_up(const Step& step, const Reduce& work) {
  auto& arguments = arguments_.emplace<ReduceArguments>();
  const Tensor& input = step.inputs[0];
  Dims kept;
  Dims reduced;
  for (const std::int64_t axis : innermost_first(input))
    (step.output.shape[axis] == 1 ? reduced : kept).push_back(axis);
  std::array<Operand, 2> operands{};
  arguments.kept = describe(std::array{input, step.output}, kept, operands);
  arguments.input = operands[0];
  arguments.output = operands[1];
  arguments.reduced = describe({&input, 1}, reduced, {&arguments.reduced_input, 1});
  arguments.reduction = work.reduction;
  arguments.lanes_are_adjacent =
      arguments.kept.count == 1 || std::abs(arguments.reduced_input.strides[0]) == 1;
  // Otherwise adjacent threads take adjacent outputs, and 16 of them fill a sector of memory.
  const std::uint32_t most_lanes = arguments.lanes_are_adjacent ? block_size : block_size / 16;
  arguments.lanes = std::min(std::bit_ceil(arguments.reduced.count), most_lanes);
  function_ = reduce_kernel();
  blocks_ = blocks_for(arguments.kept.count, block_size / arguments.lanes);
}

std::array<void*, 2> OwnKernel::parameters(const Pointers& pointers) const {
  const void* arguments =
      std::visit([](const auto& held) -> const void* { return &held; }, arguments_);
  return {const_cast<Pointers*>(&pointers), const_cast<void*>(arguments)};
}

void OwnKernel::launch(const Pointers& pointers, cudaStream_t stream) const {
  check(cudaLaunchKernel(function_, blocks_, block_size, parameters(pointers).data(), 0, stream),
        "launch a kernel");
}

void OwnKernel::repoint(cudaGraphExec_t graph, cudaGraphNode_t node,
                        const Pointers& pointers) const {
  std::array<void*, 2> values = parameters(pointers);
  const cudaKernelNodeParams launch{
      const_cast<void*>(function_), blocks_, block_size, 0, values.data(), nullptr};
  check(cudaGraphExecKernelNodeSetParams(graph, node, &launch), "point a graph at new addresses");
}

}  // namespace tensorbus::provider::cuda
