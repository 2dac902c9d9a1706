#pragma once

#include "common/csr.h"

namespace fastfair {

constexpr int kClassStep = 8, kFeatureStep = 16;

template <class T>
struct LinearSteps {
  int64_t nodes, classes;
  int64_t features;  // padded to a multiple of kFeatureStep
  int64_t stride;    // the classes, padded to a multiple of kClassStep
  int64_t done, steps;
  double rate;
  const T* x;
  const int64_t* y;
  T* weight;  // [stride, features]
  T* state;   // [3, stride, features]: Adam's two moments, and scratch
  T* errors;  // scratch, [nodes, stride]
};

}  // namespace fastfair
