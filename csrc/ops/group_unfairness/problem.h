#pragma once

#include "ops/node_unfairness/problem.h"

namespace fastfair {

// The sums of r by group, from the factor with each column split into a subcolumn for each group.
template <class T>
struct GroupUnfairness {
  NodeUnfairness<T> split;
  const int64_t* starts;   // where each column's subcolumns start
  const int64_t* slot_of;  // where each subcolumn's group is in `sums`
  int64_t columns;
  int64_t slots;
  int64_t parts;
  int64_t part_stride;
  double* partial;  // zeros, [parts, part_stride]
  T* sums;
};

template <class T>
struct GroupUnfairnessBackward {
  GroupUnfairness<T> forward;
  const T* grad;
  Summary<T> summary;  // scratch
  T* grad_z;
};

}  // namespace fastfair
