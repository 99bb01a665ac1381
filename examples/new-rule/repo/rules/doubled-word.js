export const id = "doubled-word";

export const find = (notice) => notice.match(/\b(\w+) \1\b/gi) ?? [];
