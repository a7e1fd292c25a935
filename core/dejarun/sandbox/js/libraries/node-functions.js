// The functions that node types call through `StepContext.call_sandbox_function`.
({ loadVendored }) => {
  let showdown, markdownTranslator, formatHtml;

  const loadBundle = (file, name, injectedNames) => loadVendored(file, `module.exports${name}`, { module: { exports: {} }, ...injectedNames });

  function renderMarkdown(markdown, options) {
    showdown ??= loadBundle("showdown.min.js", "");
    const converter = new showdown.Converter();
    for (const [name, value] of Object.entries(options)) converter.setOption(name, value);
    return converter.makeHtml(markdown);
  }

  function convertHtmlToMarkdown(html, options) {
    markdownTranslator ??= loadBundle("node-html-markdown.min.js", ".NodeHtmlMarkdown", { process: { env: {} } });
    return markdownTranslator.translate(html, options);
  }

  function convertHtmlToText(fragments, skippedSelectors) {
    formatHtml ??= loadBundle("html-to-text.min.js", ".convert");
    const selectors = skippedSelectors.map((selector) => ({ selector, format: "skip" }));
    return fragments.map((html) => formatHtml(html, { selectors }));
  }

  const matchRegex = (pattern, flags, text) => new RegExp(pattern, flags).test(text);

  return { matchRegex, renderMarkdown, convertHtmlToMarkdown, convertHtmlToText };
};
