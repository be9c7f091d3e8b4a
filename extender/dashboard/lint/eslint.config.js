import js from "@eslint/js";

export default [
  { ignores: ["**/lint/"] },
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      // tsc checks names, and knows the browser's and those that the scripts share.
      "no-undef": "off",
      eqeqeq: "error",
      "prefer-const": "error",
      "max-len": ["error", 130],
      strict: ["error", "global"],
    },
  },
];
