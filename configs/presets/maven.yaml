description: Fetch from Maven Central and the Gradle plugin portal; no deploying
allow:
  - {host: repo.maven.apache.org, methods: [GET, HEAD]}
  - {host: repo1.maven.org, methods: [GET, HEAD]}
  - {host: plugins.gradle.org, methods: [GET, HEAD], paths: [/m2/**]}
  - {host: plugins-artifacts.gradle.org, methods: [GET, HEAD]}
  - {host: services.gradle.org, methods: [GET, HEAD], paths: [/distributions/**]}
