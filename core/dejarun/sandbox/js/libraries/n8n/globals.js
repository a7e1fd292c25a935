// The globals that n8n's expressions and Code node share. `engine/n8n/host.py` serves their data.
({ loadLibrary, throwUnsupported, runtime }) => {
  const { throwExpressionError } = loadLibrary("n8n/errors");
  const { callHostCached, resolveSlot, getItemIndex, getCurrentRequest, getRow } = runtime;

  const queryRuns = (name, question) => callHostCached("runs", name, question);
  const loadOutput = (name, pick, branch, run) => resolveSlot(callHostCached("runOutput", name, pick, branch ?? null, run ?? -1));
  const loadParameters = (name) => resolveSlot(callHostCached("parameters", name));
  const getRunInfo = () => callHostCached("runInfo");
  const getPreviousNode = () => callHostCached("previousNodes").find(({ end }, index, all) => getItemIndex() < end || index === all.length - 1);
  // A script has a private copy of its input.
  const getInputItems = () => getCurrentRequest().items ?? resolveSlot(callHostCached("input"));
  const createLookup = (getValue) => new Proxy({}, { get: (_, name) => (typeof name === "string" && name !== "toJSON" ? getValue(name) : undefined) });

  // Returns an object with `members`, and a getter for each of `getters`.
  function defineGetters(members, getters) {
    for (const [name, get] of Object.entries(getters)) Object.defineProperty(members, name, { get });
    return members;
  }

  function findAncestor(name, index) {
    const slots = callHostCached("pairedItems", name);
    return slots[index] === undefined ? throwExpressionError(`There is no input item with the index ${index}`) : resolveSlot(slots[index]);
  }

  class NodeReference {
    #name;
    constructor(name) {
      this.#name = name;
    }
    get item() {
      return resolveSlot(callHostCached("pairedItem", this.#name)[getRow()]);
    }
    get isExecuted() {
      return queryRuns(this.#name, "isExecuted");
    }
    get context() {
      return { ...queryRuns(this.#name, "context") };
    }
    get params() {
      return loadParameters(this.#name);
    }
    itemMatching(index) {
      return findAncestor(this.#name, index);
    }
    pairedItem(index = getItemIndex()) {
      return findAncestor(this.#name, index);
    }
    all(branch, run) {
      return loadOutput(this.#name, "all", branch, run);
    }
    first(branch, run) {
      return loadOutput(this.#name, "first", branch, run);
    }
    last(branch, run) {
      return loadOutput(this.#name, "last", branch, run);
    }
  }

  // `$node.name` selects an item by its index, and not by its ancestry.
  function createLegacyNodes(getIndex, run) {
    return createLookup((name) => {
      const getItem = () => {
        const items = loadOutput(name, "all", null, run);
        return items[getIndex()] ?? throwExpressionError(`\`$node\` reads item ${getIndex()} of \`${name}\`, which has ${items.length}. Use \`$('${name}').item\` or \`.first()\``);
      };
      return defineGetters({}, {
        json: () => getItem().json,
        data: () => getItem().json,
        binary: () => getItem().binary ?? {},
        parameter: () => loadParameters(name),
        context: () => new NodeReference(name).context,
        runIndex: () => queryRuns(name, "count") - 1,
      });
    });
  }

  function $item(index, run) {
    const getItem = () => getInputItems()[index] ?? throwExpressionError(`There is no input item with the index ${index}`);
    const getJson = () => getItem().json;
    const members = { $node: createLegacyNodes(() => Number(index), run), $items, $itemIndex: index };
    members.$ = (name) => defineGetters({}, { item: () => findAncestor(name, index) });
    return defineGetters(members, { $json: getJson, $data: getJson, $binary: () => getItem().binary ?? {} });
  }

  function $items(name, branch, run) {
    if (name !== undefined) return loadOutput(String(name), "all", branch || 0, run);
    return getRunInfo().executesOnce ? getInputItems().slice(0, 1) : getInputItems();
  }

  const $input = defineGetters({ all: getInputItems, first: () => getInputItems()[0], last: () => getInputItems().at(-1) }, {
    item: () => getInputItems()[getItemIndex()],
    params: () => loadParameters(getPreviousNode().name),
    context: () => new NodeReference(getPreviousNode().name).context,
  });

  const createUnsupportedGetters = (owner, advice) =>
    Object.fromEntries(Object.entries(advice).map(([name, text]) => [name, () => throwUnsupported(`\`${owner}${name}\``, text)]));

  const RESUME_ADVICE = "Use an `approval` node to wait for an answer";
  const $execution = defineGetters({}, {
    id: () => getRunInfo().executionId,
    mode: () => (getRunInfo().mode === "manual" ? "test" : "production"),
    ...createUnsupportedGetters("$execution.", { resumeUrl: RESUME_ADVICE, resumeFormUrl: RESUME_ADVICE, customData: "Use `save_as` and `$vars`" }),
  });

  // The process's environment is never visible: it holds the project's secrets.
  const $env = createLookup((name) => {
    if (name in globalThis.$vars) return globalThis.$vars[name] ?? undefined;
    return throwUnsupported(`Reading \`$env.${name}\` from the environment`, `Declare \`${name}\` under \`variables\`, or use a credential for a secret`);
  });

  const $fromAI = (key, _description, _type, fallback) => (Object.hasOwn(globalThis.$args, key) ? globalThis.$args[key] : null) ?? fallback;
  const $jmespath = (data, query) => loadLibrary("n8n/functions").$jmespath(data, query);
  const getLuxon = () => loadLibrary("n8n/luxon");

  const values = {
    $: (name) => new NodeReference(String(name || getPreviousNode().name)),
    $node: createLegacyNodes(getItemIndex),
    ...{ $input, $item, $items, $env, $jmespath, $jmesPath: $jmespath, $fromAI, $fromAi: $fromAI, $fromai: $fromAI },
    $execution: defineGetters($execution, { toJSON: () => () => ({ id: $execution.id, mode: $execution.mode }) }),
  };

  const NO_EQUIVALENT = "It describes n8n's own configuration, so write its value instead";
  const getters = {
    ...Object.fromEntries(Object.entries(values).map(([name, value]) => [name, () => value])),
    ...Object.fromEntries(["DateTime", "Duration", "Interval"].map((name) => [name, () => getLuxon()[name]])),
    Intl: () => loadLibrary("n8n/intl").Intl,
    $now: () => getLuxon().now(),
    $today: () => getLuxon().now().startOf("day"),
    $data: () => $input.item?.json,
    $binary: () => $input.item?.binary ?? {},
    $thisItem: () => $input.item,
    $position: getItemIndex,
    $thisItemIndex: getItemIndex,
    $runIndex: () => callHostCached("runIndex"),
    $thisRunIndex: () => callHostCached("runIndex"),
    $prevNode() {
      const { name, outputIndex } = getPreviousNode();
      return Object.defineProperty({ name, outputIndex }, "runIndex", { enumerable: true, get: () => queryRuns(name, "count") - 1 });
    },
    $workflow: () => ({ ...getRunInfo().workflow }),
    $executionId: () => $execution.id,
    $mode: () => getRunInfo().mode,
    $parameter: () => loadParameters(null),
  };
  const unsupported = {
    ...Object.fromEntries(["$nodeId", "$nodeVersion", "$webhookId", "$agentInfo", "$tool", "$self", "$rawParameter"].map((name) => [name, NO_EQUIVALENT])),
    $credentials: "Name a credential in the node's config",
    $secrets: "Name a credential in the node's config",
    $evaluateExpression: "Write the expression in the node's config",
    $getPairedItem: "Use `$('name').itemMatching(index)`",
    $resumeWebhookUrl: RESUME_ADVICE,
    $pageCount: "Use `$page`",
    $request: "Use `$page` and `$response`",
  };

  return { getters, unsupported, objectsToFreeze: [values, NodeReference], createUnsupportedGetters, defineGetters };
};
