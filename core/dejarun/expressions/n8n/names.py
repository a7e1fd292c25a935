"""The names that n8n adds to JavaScript, for rewriting and for completion."""

_METHOD_NAMES = {
    "string": (
        "base64Decode base64Encode extractDomain extractEmail extractUrl extractUrlPath hash "
        "isDomain isEmail isEmpty isNotEmpty isNumeric isUrl length parseJson quote "
        "removeMarkdown removeTags replaceSpecialChars toBoolean toDate toDateTime "
        "toDecimalNumber toFloat toInt toJsonString toNumber toSentenceCase toSnakeCase "
        "toTitleCase toWholeNumber urlDecode urlEncode"
    ),
    "number": (
        "abs ceil floor format isEmpty isEven isInteger isNotEmpty isOdd round toBoolean "
        "toDateTime toFloat toInt"
    ),
    "boolean": ("isEmpty isNotEmpty toBoolean toFloat toInt toNumber"),
    "array": (
        "append average chunk compact difference first intersection isEmpty isNotEmpty last max "
        "merge mergeIntoObject min pluck randomItem removeDuplicates renameKeys reverse "
        "smartJoin sum toJsonString union unique"
    ),
    "object": (
        "compact hasField isEmpty isNotEmpty keepFieldsContaining keys removeField "
        "removeFieldsContaining toJsonString urlEncode values"
    ),
    "date": (
        "beginningOf diffTo diffToNow endOfMonth extract format isBetween isDst isInLast "
        "isWeekend minus plus toDateTime toFloat toInt"
    ),
}
METHODS_BY_TYPE = {name: methods.split() for name, methods in _METHOD_NAMES.items()}
EXTENSION_METHODS = frozenset(name for methods in METHODS_BY_TYPE.values() for name in methods)

GLOBALS = {
    "$node": "`$node['name'].json` is that node's item at the index of this one.",
    "$items": "`$items('name')` is the output of a node, and `$items()` the input.",
    "$item": "`$item(index)` has `$json` and `$node` for another input item.",
    "$execution": "The run's `id` and `mode`.",
    "$runIndex": "How many times this node has already run.",
    "$prevNode": "The `name`, `outputIndex` and `runIndex` of the node that gave the item.",
    "$env": "The workflow's variables. The process's environment is not visible.",
    "$jmespath": "`$jmespath(object, query)` evaluates a JMESPath query.",
    "$parseDate": "`$parseDate(value)` reads a date as n8n's Date & Time node does.",
    "$min": "The smallest of its arguments.",
    "$max": "The largest of its arguments.",
    "$fromAI": "In a tool, `$fromAI('key')` is the argument that the model gave.",
    "$getWorkflowStaticData": "In a script, `$getWorkflowStaticData('global')` is a writable "
    "`$state`.",
}
"""The globals that only this mode has, with their descriptions."""

NODE_MEMBERS = {
    "isExecuted": "Whether that node has run.",
    "itemMatching()": "The ancestor, at that node, of the input item with the given index.",
    "params": "The node's key `params`.",
    "context": "For a loop: `currentRunIndex`, `noItemsLeft` and `done`.",
}
"""The members of `$('name')` that only this mode has, with their descriptions."""
NODE_PROPERTIES = ("pairedItem", *(name.removesuffix("()") for name in NODE_MEMBERS))
WORKFLOW_PROPERTIES = ("id", "active")
