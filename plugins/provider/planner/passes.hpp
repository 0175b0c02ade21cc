// What the planner does to the steps once every node is lowered. `make_plan` has their order.
#pragma once

#include "planner/builder.hpp"

namespace tensorbus::provider {

/// Drops the steps whose results nothing reads, and those that repeat an earlier one.
void drop_redundant_steps(Builder& builder);

/// Finds layer norms, RMS norms and log-softmax that are spelled out. Steps must still be single
/// operations.
void recognise_norms(Builder& builder);

/// Folds scales, shifts and residuals into the products before them. Likewise.
void absorb_addends(Builder& builder);

/// Makes one product of those that multiply one tensor by constants, such as Q, K and V.
void merge_sibling_products(Builder& builder);

/// Computes elementwise results inside the steps that read them, where that adds no arithmetic.
void inline_elementwise_steps(Builder& builder);
/// The same for short expressions, even if they are then computed several times.
void inline_cheap_steps(Builder& builder);

/// Finds product, softmax, product. The scores' scale and mask must be in the softmax's source.
void recognise_attention(Builder& builder);

/// Adds the copies that bring the operands of products and attention into the promised layouts.
void arrange_operands(Builder& builder);

/// Moves elementwise steps into the epilogues of the steps that they alone read.
void merge_epilogues(Builder& builder);

/// Drops a copy where its readers can read its source, or its source's writers write its target.
void drop_copies(Builder& builder);

/// Gives GELU its name, and axes of one element the strides that libraries expect.
void tidy_products(Builder& builder);

/// Fills in `Step::after`, and gives each arena buffer an offset. Two buffers share bytes only if
/// the flow of data already puts all uses of one before those of the other.
void schedule(Plan& plan);

}  // namespace tensorbus::provider
