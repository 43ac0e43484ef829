// The next release forgets that some addresses have no postcode, and fails those orders after it has charged them.
//   KINROUTE_BUILD_ID=r42 kinroute worker examples/rollout/r42.js --queue checkout
import { defineActivity } from "kinroute";

export { charge, checkout } from "./r41.js";

export const label = defineActivity({
  name: "label",
  retry: { attempts: 1 },
  run: (_ctx, { city, postcode }) => `${postcode.toUpperCase()} ${city}`,
});
