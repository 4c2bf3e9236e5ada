-- What Quarto does to each page, so that its source needs no markup for the site's sake.
-- tools/pages.py writes the names, the terms and the list of plumbing that are used here.

local root = quarto.project.directory
local file = assert(io.open(root .. "/reference/links.json"), "Run `make docs`.")
local known = pandoc.json.decode(file:read("a"), false)
file:close()
local page = pandoc.path.make_relative(quarto.doc.input_file, root):gsub("\\", "/")
local stringify = pandoc.utils.stringify

local function link(content, address, class)
  return pandoc.Link(content, quarto.project.offset .. "/" .. address, "", { class = class })
end

-- Plumbing is not on the site, so a link to it becomes the path of its notebook.
local function unlink_plumbing(element)
  local parts = pandoc.List()
  local path = pandoc.path.directory(page) .. "/" .. element.target:gsub("#.*", "")
  for part in path:gmatch("[^/]+") do
    if part == ".." then parts:remove() elseif part ~= "." then parts:insert(part) end
  end
  path = table.concat(parts, "/")
  if known.plumbing[path] then
    return element.content .. { pandoc.Str(" ("), pandoc.Code("nbs/" .. path), pandoc.Str(")") }
  end
end

-- Link each public name once in a section, and each glossary term once in a page.
local names_seen, terms_seen = {}, {}

local function link_name(code)
  local name = code.text:match("^cpopda [%a-]+") or code.text:gsub("^cpopda%.", "")
  name = name:gsub("%(%.%.%.%)%.", "."):gsub("%(.*%)$", "")
  local address = known.names[name] or known.names[name:match("%.[%w_]+$") or ""]
  if address and not names_seen[address] then
    names_seen[address] = true
    return link(code, address, "name"), false
  end
end

-- Return the glossary's anchor for `count` words from position i, and the marks around them.
local function term_at(inlines, i, count)
  local words = pandoc.List()
  for j = i, i + 2 * count - 2 do
    local wanted = (j - i) % 2 == 0 and "Str" or "Space"
    if not inlines[j] or inlines[j].t ~= wanted then return end
    words:insert(inlines[j].text or " ")
  end
  local before, phrase, after = table.concat(words):match("^(%(?)(.-)([.,:;?)]*)$")
  return known.terms[phrase] or known.terms[phrase:gsub("^%u", string.lower)], before, phrase, after
end

local function link_terms(inlines)
  local linked, i = pandoc.Inlines({}), 1
  while inlines[i] do
    local found, used = { inlines[i] }, 1
    for count = 4, 1, -1 do
      local anchor, before, phrase, after = term_at(inlines, i, count)
      if anchor and not terms_seen[anchor] then
        terms_seen[anchor], used = true, 2 * count - 1
        found = { pandoc.Str(before), link(phrase, "glossary.html#" .. anchor, "term"), pandoc.Str(after) }
        break
      end
    end
    linked:extend(found)
    i = i + used
  end
  return linked
end

local function leave(element) return element, false end
local linking = {
  traverse = "topdown",
  Header = function(header) names_seen = {}; return header, false end,
  Link = leave,
  Image = leave,
  Strong = leave,  -- the page defines this word itself
  Emph = leave,
  Code = link_name,
  Inlines = page ~= "glossary.qmd" and link_terms or nil,
  -- Quarto keeps the sidebar's text in a hidden part of the page.
  Div = function(div) return div, not (div.classes:includes("cell") or div.classes:includes("hidden")) end,
}

-- A table of sentences does not fit a phone, so the theme shows each row as a labelled list.
-- In a table of numbers, it only keeps the few long cells from being squeezed.
local function label_cells(element)
  local head, letters, cells = element.head.rows[1], 0, 0
  if not head or not element.bodies[1] then return end
  for _, row in ipairs(element.bodies[1].body) do
    for i, cell in ipairs(row.cells) do
      letters, cells = letters + #stringify(cell.contents), cells + 1
      if #stringify(cell.contents) > 36 then cell.attr.classes:insert("long") end
      cell.attr.attributes["data-label"] = head.cells[i] and stringify(head.cells[i].contents) or ""
    end
  end
  if letters > 22 * cells then element.classes:insert("sentences") end
  return element
end

-- Printed sentences may wrap. Printed tables, whose columns are set with spaces, must scroll.
local function mark_printed_prose(div)
  local block = div.content[1]
  if div.classes:includes("cell-output") and block and block.t == "CodeBlock" then
    if not block.text:find("%S  +%S") then div.classes:insert("wraps") end
    return div
  end
end

-- Pandoc writes a hat or a tilde as a combining character, which Chromium loses or displaces.
local ACCENTS = { ["\u{302}"] = "\u{2C6}", ["\u{303}"] = "\u{2DC}" }

local function space_accents(math)
  if not (math.text:find("hat") or math.text:find("tilde")) then return end
  local html = pandoc.write(pandoc.Pandoc({ pandoc.Plain(math) }), "html", { html_math_method = "mathml" })
  for combining, spacing in pairs(ACCENTS) do
    html = html:gsub("<mo[^>]*>" .. combining .. "</mo>", '<mtext class="accent">' .. spacing .. "</mtext>")
  end
  return pandoc.RawInline("html", (html:gsub("%s+$", "")))
end

function Pandoc(document)
  local blocks = document.blocks:walk({ Link = unlink_plumbing }):walk(linking)
  document.blocks = blocks:walk({ Table = label_cells, Div = mark_printed_prose }):walk({ Math = space_accents })
  return document
end
