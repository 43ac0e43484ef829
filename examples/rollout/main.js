// `npm start`: a bad build that is rolled back by itself, and then an incompatible deploy. No order is harmed.
import { badBuild } from "./bad-build.js";
import { incompatibleDeploy } from "./incompatible.js";
import { withApp } from "./stage.js";

await withApp(async (app) => (await badBuild(app)) && incompatibleDeploy(app));
