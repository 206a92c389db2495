// Checks that an op can be captured in a CUDA graph.
#pragma once

#include <functional>

#include "ops/gpu.hpp"

namespace warpsmith::testing {

using Enqueue = std::function<void(cudaStream_t)>;

/// A graph of all that `op` enqueues on the stream that it is given.
class Replay {
 public:
  explicit Replay(const Enqueue& op) {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamCreate(&m_stream), cudaSuccess);
    EXPECT_EQ(cudaStreamBeginCapture(m_stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    op(m_stream);
    EXPECT_EQ(cudaStreamEndCapture(m_stream, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&m_graph, graph), cudaSuccess);
    cudaGraphDestroy(graph);
  }
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() {
    cudaGraphExecDestroy(m_graph);
    cudaStreamDestroy(m_stream);
  }

  /// Runs the graph to its end.
  void operator()() const {
    EXPECT_EQ(cudaGraphLaunch(m_graph, m_stream), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(m_stream), cudaSuccess);
  }

 private:
  cudaStream_t m_stream = nullptr;
  cudaGraphExec_t m_graph = nullptr;
};

/// Expects that a graph of `op` writes on each replay what a plain call writes.
template <class T>
void expect_replayable(Tensor<T>& output, const Enqueue& op) {
  op(nullptr);
  const std::vector<double> direct = output.values();
  const Replay replay(op);
  for (int run = 0; run < 2; ++run) {
    output.buffer.fill(integers(0, 99), run);
    replay();
    EXPECT_TRUE(output.values() == direct) << "replay " << run << " into " << output.shape;
  }
}

/// The same, with new values in `input` for each replay.
inline void expect_replayable(Tensor<float>& input, Tensor<float>& output, const Enqueue& op) {
  const Replay replay(op);
  for (const int seed : {2, 3}) {
    input.buffer.fill(uniform(0, 255), seed);
    replay();
    const std::vector<double> replayed = output.values();
    output.buffer.fill(uniform(-2, -1), seed);
    op(nullptr);
    EXPECT_TRUE(replayed == output.values()) << input.shape;
  }
}

}  // namespace warpsmith::testing
