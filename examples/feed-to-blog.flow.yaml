description: Write a blog draft for each new entry of a feed.
# Add a `credential` to `write` and `publish` if their servers need one; see docs/models.md.
variables:
  feed: https://example.com/feed.xml
  model_url: https://api.openai.com/v1
  model: gpt-5-mini
  api: https://blog.example.com
nodes:
  start:
    type: manual
  entries:
    type: http
    config:
      url: "{{ $vars.feed }}"
      response: feed
  unseen:
    type: dedupe
    config:
      by: link
      across_runs: 365d
  write:
    type: llm
    retry: { tries: 3 }
    config:
      base_url: "{{ $vars.model_url }}"
      model: "{{ $vars.model }}"
      system: You write short, factual blog posts. Use only the source that you are given.
      prompt: |
        Write a post about this article.

        Title: {{ $json.title }}
        Summary: {{ $json.summary ?? '' }}
      schema:
        type: object
        properties:
          title: { type: string }
          body: { type: string }
        required: [title, body]
        additionalProperties: false
      into: post
      concurrency: 4
  publish:
    type: http
    config:
      method: POST
      url: "{{ $vars.api }}/posts"
      json:
        title: ={{ $json.post.title }}
        body: ={{ $json.post.body }}
        source: ={{ $json.link }}
        status: draft
