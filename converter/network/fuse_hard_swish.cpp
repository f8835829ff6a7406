#include <cmath>

#include "converter/graph/rewriter.h"
#include "converter/network/network.h"
#include "converter/network/node_kinds.h"

namespace hearth {

Status FuseHardSwish(Graph& graph) {
  const auto fuse = [&graph](Rewriter& rewriter) -> Status {
    const Node& ramp = *rewriter.Producer(rewriter.Captured("ramp"));
    const std::optional<Bounds> bounds = BoundsOf(graph, ramp);
    if (ramp.op == "Clip" ? !bounds || bounds->min != 0 || bounds->max != 6
                          : std::abs(6 * ramp.Float("alpha", 0) - 1) > 1e-6f ||
                                ramp.Float("beta", 0.5f) != 0.5f) {
      return Leave();
    }
    rewriter.Replace(0, rewriter.Emit("HardSwish", {rewriter.Captured("x")}));
    return {};
  };
  const Pattern x = Any("x"), clip = Op("Clip", {Op("Add", {x, Number(3)})}, "ramp");
  const Pattern sixth = Number(1.0f / 6), product = Op("Mul", {x, clip});
  const Pattern gate = Either(
      {Op("HardSigmoid", {x}, "ramp"), Op("Div", {clip, Number(6)}), Op("Mul", {clip, sixth})});
  const Rule rules[] = {{Op("Mul", {x, gate}), fuse},
                        {Op("Div", {product, Number(6)}), fuse},
                        {Op("Mul", {product, sixth}), fuse}};
  return Rewrite(graph, rules, DeadNodes::kKeep);
}

}  // namespace hearth
