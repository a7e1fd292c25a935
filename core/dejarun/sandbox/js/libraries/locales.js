// Locale and option validation. Values that have not been verified against Node are rejected.
({ throwUnsupported }) => {
  const LANGUAGES = "cs da de en es fi fr hu id it ja ko nb nl pl pt ro ru sv tr uk vi zh".split(" ");

  function resolveLocale(requestedLocale) {
    const tag = (Array.isArray(requestedLocale) ? requestedLocale[0] : requestedLocale) ?? "en-US";
    // Scripts write "default", which is not a language tag, to get the system locale.
    const [, language, region] = /^([a-z]{2})(?:-([a-z]{2}))?$/i.exec(tag === "default" ? "en-US" : tag) ?? [];
    if (!LANGUAGES.includes(language?.toLowerCase())) {
      throwUnsupported(`The locale \`${tag}\``, `Use one of ${LANGUAGES.join(", ")}, alone or with a region as in en-GB`);
    }
    return language.toLowerCase() + (region ? `-${region.toUpperCase()}` : "");
  }

  // Returns `choices[options[name]]`, or undefined if the option is absent. Throws for an unknown value.
  function mapOption(options, name, choices) {
    const value = options[name];
    if (value === undefined || Object.hasOwn(choices, value)) return choices[value];
    throwUnsupported(`The value \`${value}\` of \`${name}\``, `Use one of ${Object.keys(choices).join(", ")}`);
  }

  return { resolveLocale, mapOption };
};
