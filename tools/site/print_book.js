// The steps by which build_pdf.py joins the site's pages into one document.
({
  // The pages of the book, from the front page's sidebar: all that precede the section `end`.
  contents(end) {
    const pages = [];
    for (const item of document.querySelectorAll(".sidebar-menu-container > ul > li")) {
      const heading = item.querySelector(".menu-text").textContent;
      if (heading === end) return pages;
      const part = item.matches(".sidebar-item-section") ? heading : "";
      for (const link of item.querySelectorAll(part ? ":scope > ul a.sidebar-link[href]" : "a.sidebar-link[href]"))
        pages.push({ path: link.pathname.replace(/\/$/, "/index.html"), part, title: link.textContent.trim() });
    }
    throw new Error(`the sidebar has no section ${end}`);
  },

  // The open page's styles, as they would stand in any other page.
  styles() {
    const all = [...document.querySelectorAll("head style, head link[rel=stylesheet]")];
    for (const link of all.filter((style) => style.href)) link.setAttribute("href", link.href);
    return all.map((style) => style.outerHTML);
  },

  // The open page as an <article>, with its maths typeset and its solutions open.
  article({ pages, number }) {
    dispatchEvent(new Event("beforeprint"));
    const main = document.querySelector("main");
    const all = (selector) => main.querySelectorAll(selector);
    for (const figure of all(".compgen-figure")) // its still picture
      figure.replaceChildren((figure.shadowRoot ?? figure).querySelector("img"));
    all(".library-mark:has(+ .code-fold)").forEach((mark) => mark.remove());
    const unprinted = "script, .downloads, .sections, .code-fold, .code-copy-button, .anchorjs-link, nav";
    all(`${unprinted}, pre a[aria-hidden]`).forEach((element) => element.remove());
    all("[id]").forEach((element) => { element.id = `p${number}-${element.id}`; });
    all("img").forEach((image) => { image.setAttribute("src", image.src); });
    for (const link of all("a[href]")) {
      if (link.origin !== location.origin) continue;
      const target = pages.findIndex((page) => page.path === link.pathname.replace(/\/$/, "/index.html"));
      if (target < 0) link.replaceWith(...link.childNodes); // the manual, the reference and the toolbox
      else link.setAttribute("href", `#p${target}${link.hash.replace("#", "-")}`);
    }
    const { part, title } = pages[number];
    const heading = main.querySelector("h1");
    const label = title.match(/^(\d+|Appendix [A-Z])\. /)?.[0] ?? "";
    heading.textContent = part ? label + heading.textContent.replace(label, "") : title;
    if (part && part !== pages[number - 1].part)
      heading.before(Object.assign(document.createElement("p"), { className: "part", textContent: part }));
    return `<article id="p${number}">${main.innerHTML}</article>`;
  },
})
