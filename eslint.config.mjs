import js from "@eslint/js";
import globals from "globals";

// Files named .js run in a page, and files named .mjs run in Node.
export default [
  { ignores: ["bin/", "dist/", "internal/pages/shim/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-eval": "error", "no-new-func": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
