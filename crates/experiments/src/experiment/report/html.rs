//! A page in which text can only ever be text.

/// Tags and attributes are constants of the program. Everything else is escaped.
#[derive(Default)]
pub(super) struct Html(String);

impl Html {
    pub(super) fn markup(&mut self, markup: &'static str) -> &mut Self {
        self.0 += markup;
        self
    }

    pub(super) fn text(&mut self, text: &str) -> &mut Self {
        for character in sealstone_terminal::escape(text).chars() {
            match character {
                '&' => self.0 += "&amp;",
                '<' => self.0 += "&lt;",
                '>' => self.0 += "&gt;",
                '"' => self.0 += "&quot;",
                other => self.0.push(other),
            }
        }
        self
    }

    /// `tag` may have attributes after its name.
    pub(super) fn element(&mut self, tag: &'static str, text: &str) -> &mut Self {
        let name = tag.split(' ').next().unwrap_or(tag);
        self.markup("<").markup(tag).markup(">").text(text).markup("</").markup(name).markup(">\n")
    }

    /// `svg` is as a chart has made it.
    pub(super) fn figure(&mut self, svg: Option<String>, caption: &str) {
        if let Some(svg) = svg {
            self.markup("<figure>").0 += &svg;
            self.element("figcaption", caption).markup("</figure>\n");
        }
    }

    /// The first row is the heading.
    pub(super) fn table(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> &mut Self {
        self.markup("<div class=\"table\"><table>\n");
        for (index, row) in rows.into_iter().enumerate() {
            self.markup("<tr>");
            row.iter()
                .for_each(|cell| _ = self.element(if index == 0 { "th" } else { "td" }, cell));
            self.markup("</tr>\n");
        }
        self.markup("</table></div>\n")
    }

    pub(super) fn finish(self) -> String {
        self.0
    }
}
